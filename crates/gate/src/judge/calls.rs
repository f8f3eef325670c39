//! Pairs the calls of a reply with the calls that are due, in any order.

use groundfloor_core::Call;
use serde_json::{Map, Value};

use super::{Failure, Kind, Verdict};

pub type Arguments = Map<String, Value>;

#[derive(Clone, Copy, PartialEq)]
pub enum Pairing {
    /// Passes if any pairing does.
    Best,
    /// Each due call keeps the first call that fits it, as in BFCL's checker, even one that a later call needs.
    FirstFit,
}

/// The arguments of each call. It fails for no calls at all.
pub fn parse(calls: &[Call]) -> Result<Vec<Arguments>, Failure> {
    if calls.is_empty() {
        return Err(Kind::NoCall.because("nothing is called"));
    }
    let malformed = |call: &Call| Kind::Malformed.because(format!("the arguments of {} are no JSON object", call.name));
    calls.iter().map(|call| arguments(call).ok_or_else(|| malformed(call))).collect()
}

fn arguments(call: &Call) -> Option<Arguments> {
    if call.arguments.is_empty() { Some(Map::new()) } else { serde_json::from_str(&call.arguments).ok() }
}

/// `check` judges arguments against the due call of that index.
pub fn judge(due: &[&str], calls: &[Call], pairing: Pairing, check: impl Fn(usize, &Arguments) -> Verdict) -> Verdict {
    let given = parse(calls)?;
    if let Some(stray) = calls.iter().find(|call| !due.contains(&call.name.as_str())) {
        return Err(Kind::WrongTool.because(format!("{} is called", stray.name)));
    }
    if calls.len() != due.len() {
        return Err(Kind::WrongCount.because(format!("{} called, {} due", calls.len(), due.len())));
    }
    let fits = |want: usize, call: usize| calls[call].name == due[want] && check(want, &given[call]).is_ok();
    let mut owners = vec![None; calls.len()];
    // Every due call is paired before any is blamed, so that the blame falls on a call that fits nothing.
    let unpaired: Vec<usize> = (0..due.len())
        .filter(|&want| !pair(want, &fits, pairing, &mut owners, &mut vec![false; calls.len()]))
        .collect();
    let Some(&want) = unpaired.first() else { return Ok(()) };
    let spare = (0..calls.len()).find(|&call| owners[call].is_none() && calls[call].name == due[want]);
    Err(spare
        .and_then(|call| check(want, &given[call]).err())
        .unwrap_or_else(|| Kind::WrongTool.because(format!("a call to {} is missing", due[want]))))
}

/// Finds a call for `want`: a free one, or under [`Pairing::Best`] one whose owner can move to another.
fn pair(
    want: usize,
    fits: &impl Fn(usize, usize) -> bool,
    pairing: Pairing,
    owners: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    for call in 0..owners.len() {
        if tried[call] || !fits(want, call) {
            continue;
        }
        tried[call] = true;
        if owners[call].is_none_or(|owner| pairing == Pairing::Best && pair(owner, fits, pairing, owners, tried)) {
            owners[call] = Some(want);
            return true;
        }
    }
    false
}

pub fn describe(call: &Call) -> String {
    let shown = arguments(call).map_or(call.arguments.clone(), |given| {
        given.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(", ")
    });
    format!("{}({shown})", call.name)
}

/// A due call, as in `name(a=1 | 2, b?="x")`. `absent` is the value that marks an argument as optional.
pub fn describe_due(name: &str, arguments: &Arguments, absent: &Value) -> String {
    let argument = |(name, listed): (&String, &Value)| {
        let listed = super::values::items(listed);
        let values: Vec<String> = listed.iter().filter(|value| *value != absent).map(Value::to_string).collect();
        let mark = if listed.contains(absent) { "?" } else { "" };
        format!("{name}{mark}={}", if values.is_empty() { "(left out)".into() } else { values.join(" | ") })
    };
    format!("{name}({})", arguments.iter().map(argument).collect::<Vec<_>>().join(", "))
}

//! A tool loop with typed tools: `cargo run --release --example typed_tools -- "What is 18 degrees in Fahrenheit?"`.

use groundfloor::{Cancel, Config, Message, Responder, Turn, typed};
use schemars::JsonSchema;
use serde::Deserialize;

/// Converts a temperature from Celsius to Fahrenheit.
#[derive(Deserialize, JsonSchema)]
struct ToFahrenheit {
    /// The temperature in degrees Celsius.
    celsius: f64,
}

fn main() -> anyhow::Result<()> {
    let request = std::env::args().nth(1).unwrap_or("What is 18 degrees Celsius in Fahrenheit?".into());
    let config = std::env::var_os("GROUNDFLOOR_CONFIG").map(Config::read).transpose()?.unwrap_or_default();
    let ladder = config.open(&mut |_| {})?;
    let mut turn = Turn::new(vec![Message::User(request)], vec![typed::tool::<ToFahrenheit>("to_fahrenheit")]);
    loop {
        let reply = ladder.respond(&turn, &Cancel::default(), &mut |text| print!("{text}"))?;
        if reply.calls.is_empty() {
            println!();
            return Ok(());
        }
        turn.messages.push(Message::Assistant { text: reply.text, calls: reply.calls.clone() });
        for call in reply.calls {
            let ToFahrenheit { celsius } = typed::arguments(&call)?;
            println!("{}({celsius})", call.name);
            turn.messages.push(Message::result(call.id, format!("{:.1}", celsius * 1.8 + 32.0)));
        }
    }
}

use groundfloor_gate::{Baseline, Form, Minimum, Outcome, Point, Report, Row, Rules, Run};
use serde_json::{Value, json};

use crate::{cases, folder, row, says};

/// A run with a case for each letter of `verdicts`, of which `y` passes.
fn run(label: &str, suite: &str, verdicts: &str) -> Run {
    let all = cases(&vec![json!({"expect": "ask"}); verdicts.len()]);
    let reply = |verdict| says(if verdict == 'y' { "Who?" } else { "Done." });
    let rows = all.iter().zip(verdicts.chars()).map(|(case, verdict)| row(case, reply(verdict), Rules::default()));
    let rows = rows.map(|row| Row { suite: suite.into(), ..row }).collect();
    Run { label: label.into(), settings: Default::default(), rows }
}

fn as_json(runs: &[Run]) -> Value {
    serde_json::from_str(&Report::new(runs).render(Form::Json).unwrap()).unwrap()
}

#[test]
fn runs_with_one_label_merge_unless_they_repeat_a_case() {
    let report = as_json(&[run("a", "one", "yn"), run("b", "one", "yy"), run("a", "two", "y"), run("a", "one", "nn")]);
    let column = |run: &Value| json!([run["label"], run["score"]["passed"], run["score"]["total"]]);
    let columns: Value = report["runs"].as_array().unwrap().iter().map(column).collect();
    assert_eq!(columns, json!([["a", 2, 3], ["b", 2, 2], ["a (2)", 0, 2]]));
    assert_eq!(report["runs"][0]["suites"][0]["failures"], json!({"wrong_decision": 1}));
}

#[test]
fn cold_turns_are_kept_out_of_the_warm_figures() {
    let mut timed = run("a", "one", "yyy");
    (timed.rows[0].exchanges[0].cold, timed.rows[0].exchanges[0].seconds) = (true, Some(9.0));
    let cost = &as_json(&[timed])["runs"][0]["suites"][0]["cost"];
    assert_eq!([&cost["cold_seconds"], &cost["warm_p90_seconds"]], [9.0, 0.5]);
    assert!(cost["mean_cpu_seconds"].is_null() && cost["mean_prompt_tokens"].is_null());
}

#[test]
fn the_terminal_shows_expected_beside_actual_and_warns_of_unlike_runs() {
    let text = Report::new(&[run("a", "one", "yyy"), run("b", "one", "yn")]).terminal(5);
    for part in ["expected  a question\n  actual    Done.", "50% (9–91) 1/2", "different cases of one"] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn case_text_stays_text_in_every_form() {
    let text = "<img src=x>\"><b>|\u{1b}[2J\u{202e}";
    let case = &cases(&[json!({"id": text, "group": text, "user": text, "expect": "ask", "mentions": [text]})])[0];
    let mut marked = run(text, text, "y");
    marked.rows.push(Row { suite: text.into(), ..row(case, says(text), Rules::default()) });
    marked.settings.insert(text.into(), text.into());
    let report = Report::new([&marked]);
    let page = report.render(Form::Html).unwrap();
    assert!(page.contains("&lt;img src=x&gt;") && !page.contains("<img") && !page.contains("\"><b>|"));
    assert!(!report.terminal(5).contains(['\u{1b}', '\u{202e}']));
    assert!(report.render(Form::Markdown).unwrap().contains(r#"\<img src=x\>"\>\<b\>\|"#));
}

#[test]
fn a_report_replaces_only_a_report() {
    let one = run("a", "one", "y");
    for form in [Form::Json, Form::Html, Form::Markdown] {
        let root = folder(&[("old", &Report::new([&one]).render(form).unwrap()), ("mine", "notes")]);
        let allowed =
            ["old", "new", "mine", "absent/new"].map(|name| Report::check_destination(&root.path().join(name)));
        assert_eq!(allowed.map(|result| result.is_ok()), [true, true, false, false]);
    }
}

#[test]
fn a_minimum_is_met_exactly_and_can_name_a_suite_or_group() {
    let runs = [run("a", "one", "yyyyyyynnn"), run("a", "two", "yyyyyyyyyy")];
    let missed = |minimum: &str| Report::new(&runs).shortfalls(&[minimum.parse().unwrap()], None).len();
    assert_eq!(["85%", "0.86", "one=70%", "one=71%", "ask=0.9"].map(missed), [0, 1, 0, 1, 1]);
    assert!(["80", "-1%", "NaN", "one="].iter().all(|bad| bad.parse::<Minimum>().is_err()));
}

#[test]
fn a_baseline_compares_only_shared_cases() {
    let missed = |now: Run, tolerance: &str| {
        let places: Vec<_> = now.rows.iter().map(Row::place).collect();
        let baseline = Baseline::new(run("old", "one", "yyyn"), tolerance.parse().unwrap(), &places)?;
        Ok::<_, groundfloor_gate::Error>(Report::new([&now]).shortfalls(&[], Some(&baseline)))
    };
    assert!(missed(run("new", "one", "ynyynnnn"), "0").unwrap().is_empty());
    assert!(missed(run("new", "one", "ynyn"), "25%").unwrap().is_empty());
    let fell = missed(run("new", "one", "ynyn"), "0").unwrap();
    assert_eq!(fell, ["new, one: 2 of 4 is below the baseline's 3; now failing: line-2"]);
    assert!(missed(run("new", "two", "y"), "0").is_err());
    let mut added_above = run("new", "one", "nyyyn");
    let old = run("old", "one", "yyyn").rows.into_iter().map(|row| row.request);
    added_above.rows.iter_mut().zip(["new".into()].into_iter().chain(old)).for_each(|(row, said)| row.request = said);
    assert!(missed(added_above, "0").unwrap().is_empty());
}

#[test]
fn a_threshold_keeps_the_sure_turns_and_hands_the_rest_to_the_run_above() {
    let mut floor = run("floor", "one", "yynn");
    for (row, confidence) in floor.rows.iter_mut().zip([0.95, 0.85, 0.8, 0.3]) {
        let Outcome::Reply(reply) = &mut row.exchanges[0].outcome else { panic!("no reply") };
        reply.report = Some(groundfloor_core::Report { confidence: Some(confidence), ..Default::default() });
    }
    let point = Point::for_precision(&floor.rows, 0.95).unwrap();
    assert_eq!((point.threshold, point.kept), (0.81, 0.5));
    let runs = [floor, run("big", "one", "nyyy")];
    let text = Report::new(&runs).render(Form::Markdown).unwrap();
    assert!(text.contains("| 0.85 | 50% | 100% | 100% | 63% | 0.75 s |"), "{text}");
    assert_eq!(Report::new(&runs).render(Form::Plot).unwrap().matches("<polyline").count(), 3);
}

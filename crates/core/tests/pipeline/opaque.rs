use std::sync::{Arc, Mutex};

use groundfloor_core::*;
use serde_json::json;

use crate::script::*;

/// Writes its replies in turn, and keeps the messages of each task.
struct Recital(Mutex<Vec<&'static str>>, Arc<Mutex<Vec<Vec<Message>>>>);

impl Writer for Recital {
    fn window(&self) -> usize {
        4096
    }

    fn count(&self, text: &str) -> usize {
        estimate_tokens(text)
    }

    fn write(&self, task: &Task, _: &Cancel, _: &mut dyn FnMut(&str)) -> Result<Generated, Error> {
        self.1.lock().unwrap().push(task.messages.clone());
        match self.0.lock().unwrap().remove(0) {
            "" => Err(Error::Declined(String::new())),
            text => Ok(Generated { text: text.into(), complete: true, ..Generated::default() }),
        }
    }
}

fn take(turn: &Turn, replies: &[&'static str]) -> (Reply, Vec<Vec<Message>>) {
    let tasks = Arc::default();
    let backend = Box::new(Opaque(Recital(Mutex::new(replies.to_vec()), Arc::clone(&tasks))));
    let reply = Floor::new(backend, None, Calibration::default(), FloorOptions::default()).respond(
        turn,
        &Cancel::default(),
        &mut |_| {},
    );
    (reply.unwrap(), std::mem::take(&mut tasks.lock().unwrap()))
}

#[test]
fn without_logits_a_call_takes_a_choice_a_filling_and_a_question_all_in_plain_text() {
    let mut turn = having_called(asking("list them"), "list", json!({}), "/a");
    turn.tools[0] = Tool { effect: Some(Effect::Reads), ..turn.tools[0].clone() };
    turn.messages.extend([Message::System("Be brief.".into()), Message::User("copy it to /a".into())]);
    let (reply, tasks) = take(&turn, &[r#"{"function": "copy"}"#, r#"{"to": "/a"}"#, r#"{"answer": "Yes"}"#]);
    assert_eq!((calls(&reply), tasks.len()), (json!([["copy", {"to": "/a"}]]), 3));
    for messages in tasks {
        let [Message::System(_), said @ ..] = &messages[..] else { panic!("{messages:?}") };
        let alternates = said.iter().enumerate().all(|(at, message)| match message {
            Message::User(_) => at % 2 == 0,
            Message::Assistant { calls, .. } => at % 2 == 1 && calls.is_empty(),
            _ => false,
        });
        assert!(alternates && said.len() % 2 == 1, "{messages:?}");
    }
}

#[test]
fn a_model_that_declines_gives_a_reply_and_not_an_error() {
    assert_eq!(take(&asking("copy it"), &[""]).0.finish, Finish::ContentFilter);
}

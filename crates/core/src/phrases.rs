//! What the pipeline says to the model, and the plain English that its own replies begin from.

use crate::{Message, Prompt};

pub const MENU_HEADING: &str = "You can call these functions:";
pub const RESTATE: &str = "Translate the user's message into one short, plain English sentence. Do not answer it.";
pub const IMAGINE: &str =
    "Write a casual message that a user might send to an assistant, so that it calls this function:";
pub const HIDDEN_RESULT: &str = "(not shown)";

pub fn card(card: &str) -> String {
    format!("Function signature:\n{card}")
}

pub fn look_up(tool: &str, keys: &str) -> String {
    format!("You do not know the {keys} for {tool} yet. First call a function that searches or lists, to find it.")
}

pub fn invalid_arguments(fault: &str) -> String {
    format!("Invalid arguments: {fault}. Try again.")
}

pub fn answer_schema(schema: &str) -> String {
    format!("Give your final answer as JSON that fits this schema:\n{schema}")
}

// Questions about a draft. Heads read the model's state after them, so a change here needs a refit.

pub const FITS: &str = "Does that function do what I asked for?";
pub const GO_ON: &str = "Is that call still needed to finish what I asked for?";
pub const YES_OR_NO: &str = "Answer Yes or No.";

pub fn was_given(key: &str, value: &str) -> String {
    format!("You set {key} to {value}. Did I tell you which {key} I mean?")
}

pub fn was_wanted(key: &str, value: &str) -> String {
    format!("You set {key} to {value}. Did I ask for that?")
}

pub fn was_switch_wanted(key: &str, summary: &str) -> String {
    format!("Before you call it: did I ask, in any words, for the option {key}? {summary}.")
}

// Guidance for an answer in the model's own words.

pub const CLAIM_NOTHING: &str = "Reply in words, with no function call. You have done nothing but the calls shown \
    above, so do not say that you did, or will do, anything else.";
pub const ADMIT_FAILURE: &str = "Say briefly what was not done and why.";

pub fn must_say(text: &str) -> String {
    format!("No function was called. Your reply must say: {text}")
}

// The pipeline's own replies.

pub const REFUSAL: &str = "I can't do that with the tools I have.";
pub const FROM_A_RESULT: &str = "A tool's result, and not you, seems to ask for this.";

pub fn question(labels: &[String]) -> String {
    format!("What should I use for {}?", listed(labels))
}

pub fn confirmation(actions: &[String]) -> String {
    format!("Shall I {}?", listed(actions))
}

fn listed(items: &[String]) -> String {
    match items {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        _ => items.concat(),
    }
}

// Small tasks apart from the conversation. Their examples are read once, and then stay cached.
// Each input is framed, or the model would reply to it.

fn task(instructions: &str, examples: impl IntoIterator<Item = (String, &'static str)>, input: String) -> Prompt {
    let mut messages = vec![Message::System(instructions.into())];
    for (example, answer) in examples {
        messages.extend([Message::User(example), Message::Assistant { text: answer.into(), calls: Vec::new() }]);
    }
    messages.push(Message::User(input));
    Prompt { messages, ..Prompt::default() }
}

pub const EFFECTS: [&str; 3] = ["Read", "Write", "Delete"];

pub fn effect_of(tool: &str) -> Prompt {
    let instructions = "Say what a function does. Read: it only gets, finds, computes or reports something. \
        Write: it creates, changes, sends or controls something. Delete: it erases something for good.";
    let examples = [
        ("rename_album(album, name): Gives an album a new name", "Write"),
        ("train_times(from, to): Plans a journey by rail", "Read"),
        ("purge_backups(): Removes every old backup", "Delete"),
    ];
    task(instructions, examples.map(|(tool, effect)| (tool.into(), effect)), tool.into())
}

pub const CONSENTS: [&str; 3] = ["Yes", "No", "Other"];

pub fn consent(question: &str, reply: &str) -> Prompt {
    let instructions = "Sort a reply to a question, in any language. Yes: it agrees, and changes nothing. \
        No: it declines, and wants nothing else. Other: it changes a detail, or says anything else.";
    let input = |question: &str, reply: &str| format!("Question: {question}\nReply: {reply}");
    let examples = [
        ("Shall I book room 4?", "yep go for it", "Yes"),
        ("Shall I book room 4?", "yes but room 5", "Other"),
        ("Je supprime la note ?", "non, laisse tomber", "No"),
        ("Send it to Kim?", "no, to Lee", "Other"),
        ("Which day suits you?", "Tuesday", "Other"),
        ("Отправить письмо?", "давай", "Yes"),
        ("Send it to Kim?", "wait, don't", "No"),
    ];
    task(instructions, examples.map(|(question, reply, kind)| (input(question, reply), kind)), input(question, reply))
}

pub const DATE_KINDS: [&str; 2] = ["Clock", "Event"];

pub fn kind_of_date(text: &str, date: &str) -> Prompt {
    let instructions = "Say what a date in a text is. Clock: the text gives it as today's date. \
        Event: it is the date of something else.";
    let input = |text: &str, date: &str| format!("Text: {text}\nDate: {date}");
    let examples = [
        ("You run the shop. It is Saturday 2031-08-02, 14:05.", "2031-08-02", "Clock"),
        ("Move the party to 9 May 2031.", "9 May 2031", "Event"),
        ("Nous sommes le 3 juin 2030.", "3 juin 2030", "Clock"),
        ("Lena has been a member since 2024-02-11.", "2024-02-11", "Event"),
    ];
    task(instructions, examples.map(|(text, date, kind)| (input(text, date), kind)), input(text, date))
}

/// What a system prompt that demands a confirmation might say, for finding that part of a long one.
pub const CONFIRMATION_RULE: &str = "Always ask the user to confirm before you do this.";
pub const NO_ACTIONS: &str = "None";

pub fn actions_to_confirm(system_prompt: &str) -> Prompt {
    let instructions = "You read an assistant's instructions. Name the actions for which they demand the user's \
        confirmation or approval first. If they demand none, answer None.";
    let examples = [
        ("You manage a gym. Be brief. Always check with the user before you cancel a class.", "cancelling a class"),
        ("You run a shop. Never ask for confirmation; just act.", NO_ACTIONS),
        ("Tu gères le blog. Montre chaque article et attends l'accord de Léa.", "publishing an article"),
        ("You are a careful mail helper. Ask if a detail is missing. Never guess.", NO_ACTIONS),
    ];
    let input =
        |prompt: &str| format!("Instructions: \"{prompt}\"\nBefore which actions do they demand a confirmation?");
    task(instructions, examples.map(|(prompt, actions)| (input(prompt), actions)), input(system_prompt))
}

pub fn does_action(actions: &str, tool: &str) -> Prompt {
    let input = |actions: &str, tool: &str| format!("Action: {actions}\nFunction: {tool}");
    let examples = [
        ("cancelling a class", "drop_class: Cancels a class", "Yes"),
        ("cancelling a class", "update_class: Changes an existing class", "No"),
        ("any change", "rename_room: Renames a room", "Yes"),
        ("deleting a photo", "add_photo: Uploads a photo", "No"),
    ];
    let examples = examples.map(|(actions, tool, answer)| (input(actions, tool), answer));
    task("Say whether a function does exactly the named action.", examples, input(actions, tool))
}

pub fn language_of(said: &str) -> Prompt {
    let examples = [
        ("réserve une table ce soir", "French"),
        ("drop teh old album pls", "English"),
        ("zet de verwarming lager", "Dutch"),
        ("text Jürgen ok", "English"),
    ];
    let input = |said: &str| format!("Message: \"{said}\"\nWhich language is it in?");
    let examples = examples.map(|(said, language)| (input(said), language));
    task("Name the language of each message, in one word.", examples, input(said))
}

pub fn reword(reply: &str, language: &str) -> Prompt {
    let instructions =
        "Say the stiff reply as a person would, in the given language. Keep its meaning, and copy its values exactly.";
    let input = |reply: &str, language: &str| format!("Stiff reply: {reply}\nLanguage: {language}");
    let examples = [
        ("What should I use for party size?", "French", "Pour combien de personnes ?"),
        ("Shall I delete album (album id: a-17)?", "English", "Shall I delete album a-17?"),
        ("Shall I send money (to: 佐藤, amount: 500)?", "Japanese", "佐藤さんに500を送金してもよろしいですか？"),
        (
            "What should I use for channel and text (The post)?",
            "English",
            "Which channel, and what should the text say?",
        ),
    ];
    let examples = examples.map(|(reply, language, natural)| (input(reply, language), natural));
    task(instructions, examples, input(reply, language))
}

//! The questions that the model asks the user through tools, and the user's answers.
//!
//! `request_user_input` waits for the answers. The model calls it directly, or from a script. The
//! tools that end in `_async` do not wait, and their answer comes as an ordinary prompt.

use std::borrow::Cow;
use std::collections::HashMap;

use conversation::carry::dialogue::{Dialogue, Voice};
use memchr::memmem;
use serde::Deserialize;

use crate::api::item::Item;

/// Whether the JSON of a call may be that of a question. Most calls are never parsed.
pub fn may_be_question(call: &str) -> bool {
    [TOOL, ASYNC_MESSAGE]
        .iter()
        .any(|name| memmem::find(call.as_bytes(), name.as_bytes()).is_some())
}

/// Adds what the model has told the user in a call that does not wait for an answer.
pub fn add_async(dialogue: &mut Dialogue, index: usize, call: &Item) {
    let is_async =
        built_in_name(call).is_some_and(|it| it == ASYNC_MESSAGE || it == ASYNC_QUESTION);
    let arguments = call.fields.text("arguments").filter(|_| is_async).unwrap_or_default();
    let Ok(AsyncCall { mut message, questions }) = serde_json::from_str(&arguments) else { return };
    for AsyncQuestion { title, options } in questions {
        message += &format!("\n{title}");
        message.extend(options.unwrap_or_default().iter().map(|option| format!("\n- {option}")));
    }
    dialogue.push(index, Voice::Answer, &message);
}

/// Adds each question with its answer, if `call` has waited for any.
pub fn add_answers(dialogue: &mut Dialogue, index: usize, call: &Item, output: &str) {
    let Some(name) = built_in_name(call) else { return };
    if let Some(script) = call.fields.text("input").filter(|it| it.contains(CALL_IN_SCRIPT)) {
        // A script prints whatever the model has made it print, so this is not known to be the user's.
        let printed = output.split_once(SCRIPT_OUTPUT).map_or(output, |(_, printed)| printed);
        dialogue.push(index, Voice::Answer, &script);
        return dialogue.push(index, Voice::Relayed, printed);
    }
    let arguments = call.fields.text("arguments").filter(|_| name == TOOL).unwrap_or_default();
    let (Ok(Questions { questions }), Ok(Answers { answers })) =
        (serde_json::from_str(&arguments), serde_json::from_str(output))
    else {
        return;
    };
    for Question { id, mut question, options } in questions {
        for Choice { label, description } in options.unwrap_or_default() {
            question += &format!("\n- {label}: {description}");
        }
        dialogue.push(index, Voice::Answer, &question);
        let given = answers.get(&id).map(|answer| answer.answers.join("\n"));
        dialogue.push(index, Voice::User, &given.unwrap_or_default());
    }
}

/// An MCP server may have a tool of the same name as Codex's own, and its output is not the user's.
fn built_in_name<'a>(call: &Item<'a>) -> Option<Cow<'a, str>> {
    let namespace = call.fields.text("namespace");
    let is_built_in = namespace.is_none_or(|it| it == "functions" || it == "message_user");
    call.fields.text("name").filter(|_| is_built_in)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AsyncCall {
    message: String,
    questions: Vec<AsyncQuestion>,
}

#[derive(Deserialize)]
struct AsyncQuestion {
    title: String,
    options: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Questions {
    questions: Vec<Question>,
}

#[derive(Deserialize)]
struct Question {
    id: String,
    question: String,
    options: Option<Vec<Choice>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    label: String,
    description: String,
}

/// The user's answers, by the id of their question.
#[derive(Deserialize)]
struct Answers {
    answers: HashMap<String, Answer>,
}

/// The labels that the user chose, and then any note that they typed.
#[derive(Deserialize)]
struct Answer {
    answers: Vec<String>,
}

const TOOL: &str = "request_user_input";
const ASYNC_QUESTION: &str = "request_user_input_async";
const ASYNC_MESSAGE: &str = "send_message_to_user_async";
const CALL_IN_SCRIPT: &str = "tools.message_user__request_user_input(";
/// Codex puts a script's status and its time before this line.
const SCRIPT_OUTPUT: &str = "Output:\n";

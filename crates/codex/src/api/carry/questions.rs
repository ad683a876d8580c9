//! The questions that the model asks with `request_user_input`, and the user's answers.

use std::collections::HashMap;

use conversation::carry::dialogue::{Dialogue, Voice};
use serde::Deserialize;

use crate::api::item::Item;

/// How the answers start, as they stand in the JSON of the call's output.
pub const ANSWERS_OPENING: &str = r#"\"answers\""#;

/// Adds each question with its answer, if `call` is one of that tool. Returns whether it was.
pub fn add_answers(dialogue: &mut Dialogue, index: usize, call: &Item, output: &str) -> bool {
    let read = || {
        // An MCP server may have a tool of the same name, and its output is not the user's.
        let is_built_in = call.fields.text("namespace").is_none_or(|name| name == "functions");
        call.fields.text("name").filter(|name| name == TOOL && is_built_in)?;
        let asked: Questions = serde_json::from_str(&call.fields.text("arguments")?).ok()?;
        Some((asked, serde_json::from_str::<Answers>(output).ok()?))
    };
    let Some((Questions { questions }, Answers { answers })) = read() else { return false };
    for Question { id, mut question, options } in questions {
        for Choice { label, description } in options.unwrap_or_default() {
            question += &format!("\n- {label}: {description}");
        }
        dialogue.push(index, Voice::Answer, &question);
        let given = answers.get(&id).map(|answer| answer.answers.join("\n"));
        dialogue.push(index, Voice::User, &given.unwrap_or_default());
    }
    true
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

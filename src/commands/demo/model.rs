//! What the scripted week's model and tools say, so that the dashboard has something to show.

use std::fmt::Write;

use conversation::BYTES_PER_TOKEN;
use engine::cost::SUMMARY_TOKENS;
use serde_json::{Value, json};
use sim::{Reply, Request, Script};

use super::scenes::{LIVE, Repository, Scene, Task, WEEK};

/// Reads, searches and test runs, in an order that the prompt fixes.
pub fn script(repository: &Repository, task: &Task) -> Script {
    let mut rng = fastrand::Rng::with_seed(task.prompt.len() as u64);
    let script = (0..task.calls).fold(Script::new(), |script, _| {
        let file = repository.files[rng.usize(..repository.files.len())];
        let lines = rng.usize(8..28).pow(2) * 2 / 3;
        let (tool, field, subject) = match rng.u8(..8) {
            0..4 => ("Read", "file_path", file.to_owned()),
            4 => ("Bash", "command", format!("git log -p -- {file}")),
            _ => ("Bash", "command", repository.test.to_owned()),
        };
        script.call(tool, json!({ field: subject, "limit": lines }))
    });
    script.answer("Done. The checks pass.")
}

pub fn tool_result(repository: &Repository, input: &Value) -> Option<Value> {
    let lines = input["limit"].as_u64()?;
    let mut output = String::new();
    for line in 1..=lines {
        let file = repository.files[(line * lines % 5) as usize];
        _ = match input["command"] == repository.test {
            true if line == lines / 2 => writeln!(output, "error: {} ({file})", repository.error),
            true => writeln!(output, "check {line} of {lines}, in {file} ... ok"),
            false => {
                writeln!(output, "{line}\tA simulated line of this file, as long as real code.")
            }
        };
    }
    Some(output.into())
}

/// The call that `pauseless overflow test` asks for, and an answer to its result.
pub fn trial() -> Script {
    Script::new().call("get_weather", json!({ "city": "Paris" })).answer("It is sunny in Paris.")
}

pub fn handoff(scene: &Scene) -> String {
    let Repository { files: [first, .., last], test, decision, .. } = scene.repository;
    format!(
        "Task: {}\n\n### State\nReworked {first}. `{test}` passes.\n\n\
         ### Decisions\n{decision}\n\n### Next\nUpdate {last}.",
        scene.outcome
    )
}

/// A summary for the scene that the request belongs to. `None` for any other request.
pub fn summary(request: &Request) -> Option<Reply> {
    if !request.kind.is_summary() {
        return None;
    }
    let texts: Vec<&str> = request.blocks().filter_map(|block| block.text()).collect();
    let is_asked = |task: &&Task| texts.iter().any(|text| text.contains(task.prompt));
    let scene = WEEK.iter().find(|scene| scene.tasks.iter().any(|task| is_asked(&task)));
    let Scene { repository, tasks, .. } = scene.or(WEEK.last())?;
    let asked = tasks.iter().chain([&LIVE]).filter(is_asked);
    let asked: String = asked.map(|task| format!("- {}\n", task.prompt)).collect();
    let Repository { files: [first, second, third, fourth, fifth], test, error, decision, .. } =
        repository;
    let mut text = format!(
        "<goal>\n{asked}</goal>\n\
         <rules>\n- Run `{test}` after each change.\n</rules>\n\
         <decisions>\n- {decision}\n</decisions>\n\
         <state>\n- Reworked {first} and {second}.\n- {third} follows the new shape.\n\
         - `{test}` failed with: {error}. The cause was in {fourth}, and is fixed.\n</state>\n\
         <questions>\n- None.\n</questions>\n\
         <next>\n- Update {fifth}, then run `{test}` once more.\n</next>\n\n\
         (This summary is scripted. What follows gives it the length of a real one.)\n"
    );
    for (step, file) in repository.files.iter().cycle().enumerate() {
        if text.len() as u64 >= SUMMARY_TOKENS * BYTES_PER_TOKEN {
            break;
        }
        _ = writeln!(text, "- Note {}, on a change to {file}.", step + 1);
    }
    Some(Reply::text(text))
}

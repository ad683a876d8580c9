//! What the client says by itself. The openings and tags are Claude Code's, the rest stands in.

use serde_json::{Value, json};

use crate::request::{CLIENT_CONTINUATION, CLIENT_INSTRUCTION};

pub(super) const ENVIRONMENT: &str = "# Environment\n\
    You have been invoked in the following environment:\n \
    - Primary working directory: /home/user/project\n \
    - Platform: linux\n\n\
    The following deferred tools are now available via ToolSearch.\n\
    WebFetch\nNotebookEdit\n\n\
    The following skills are available for use with the Skill tool:\n\
    - release: Cut a release.";

pub(super) fn text(text: impl Into<String>) -> Value {
    json!({"type": "text", "text": text.into()})
}

pub(super) fn reminder(content: &str) -> Value {
    text(format!("<system-reminder>\n{content}\n</system-reminder>"))
}

pub(super) fn project_instructions(claude_md: &str) -> Value {
    reminder(&format!(
        "Codebase and user instructions are shown below.\n\n\
         Contents of /home/user/project/CLAUDE.md (project instructions):\n\n{claude_md}"
    ))
}

pub(super) fn attached_file(path: &str, contents: &str) -> [Value; 2] {
    let input = json!({"file_path": path});
    [
        reminder(&format!("Called the Read tool with the following input: {input}")),
        reminder(&format!("Result of calling the Read tool:\n{contents}")),
    ]
}

/// What a slash command leaves in front of the next prompt.
pub(super) fn command(name: &str, arguments: &str, output: &str) -> [Value; 3] {
    [
        "<local-command-caveat>The user ran a local command.</local-command-caveat>".into(),
        format!(
            "<command-name>/{name}</command-name>\n<command-message>{name}</command-message>\n\
             <command-args>{arguments}</command-args>\n"
        ),
        format!("<local-command-stdout>{output}</local-command-stdout>\n"),
    ]
    .map(|line: String| text(line))
}

pub(super) fn side_question(question: &str) -> Vec<Value> {
    let note = "<system-reminder>This is a side question from the user. Answer it in one reply, \
        with no tools.</system-reminder>";
    vec![text(note), text(question)]
}

pub(super) fn compaction_instruction(focus: Option<&str>) -> Value {
    let focus = focus.map(|focus| format!("\n\nAdditional Instructions:\n{focus}"));
    text(format!(
        "{CLIENT_INSTRUCTION}. Summarise the conversation so far inside <summary> tags.{}",
        focus.unwrap_or_default()
    ))
}

pub(super) fn continuation(summary: &str) -> Value {
    text(format!("{CLIENT_CONTINUATION} that ran out of context.\n\nSummary:\n{summary}"))
}

pub(crate) fn filler(sentence: &str, bytes: usize) -> String {
    let mut filler = sentence.repeat(bytes.div_ceil(sentence.len()));
    filler.truncate(bytes);
    filler
}

//! The wording by which Claude Code's own text is told from the user's, as of version 2.1.358.

use std::sync::LazyLock;

use memchr::memmem::Finder;

pub const REMINDER_OPEN: &str = "<system-reminder>";
pub const REMINDER_CLOSE: &str = "</system-reminder>";

/// Opens the instruction of the client's own compaction.
pub const COMPACTION: &str = "CRITICAL: Respond with TEXT ONLY";
/// Stand in that instruction if the user added to `/compact`, or wants only a part summarised.
pub const COMPACTION_WISHES: [&str; 2] =
    ["\nAdditional Instructions:\n", "summary of the RECENT portion"];
/// Opens the history after the client's own compaction.
pub const CONTINUED: &str = "This session is being continued from a previous conversation";
/// Open the last text of a request that borrows the history for a question on the side.
pub const SIDE_REQUESTS: [&str; 2] = ["This is a side question from the user", "[SUGGESTION MODE"];

/// Open the text that replaces an image or a document.
pub const MEDIA_PLACEHOLDERS: [&str; 6] = [
    "[media removed",
    "[media left out",
    "[Image removed",
    "[Document removed",
    "[image]",
    "[document]",
];

/// Stand before and after a message that was typed in mid-turn.
pub const MID_TURN: &str = "The user sent a new message while you were working:";
pub const MID_TURN_END: &str = "\n\nThis is how Claude Code surfaces messages";
/// Open a reminder that quotes CLAUDE.md or its like. No model gets it as a system message.
pub const INSTRUCTION_FILES: [&str; 3] =
    ["Codebase and user instructions", "Instruction files were re-read", "Contents of "];
/// Open the paragraphs that every model gets in the same order: @files and mid-turn messages.
pub const KEPT_IN_ORDER: [&str; 3] = ["Called the ", "Result of calling the ", MID_TURN];
/// Follows the result of a tool search, for some models only.
pub const TOOL_LOADED: &str = "Tool loaded.";
/// Stands before the user's reason in the result of a tool call that they turned down.
pub const REFUSED_CALL: &str = "The user doesn't want to proceed with this tool use";
pub const REFUSAL_REASON: &str = "the user said:";

pub const SKILL: &str = "Base directory for this skill: ";
pub const SKILL_LAUNCHED: &str = "Launching skill";
/// Stands in place of a skill's text when it is called a second time.
pub const SKILL_STUB: &str = "is already loaded above";
pub const LOCAL_COMMAND: &str = "<local-command-";
pub const LOCAL_COMMAND_CAVEAT: &str = "<local-command-caveat>";
pub const COMMAND_NAME: &str = "command-name";
pub const COMMAND_ARGS: &str = "command-args";
pub const SESSION_HOOK: &str = "SessionStart hook additional context";

/// Open text in a user message that the user did not type.
pub const NOT_TYPED: [&str; 10] = [
    "Another Claude session sent a message",
    "[handback-",
    "<bash-stdout>",
    "<bash-stderr>",
    "<task-notification>",
    "<ide_",
    "[Request interrupted by user",
    "[Image: ",
    "Tool loaded.",
    COMPACTION,
];

/// Mark a reminder or system message that holds for the rest of the session.
pub const STANDING: [&str; 11] = [
    "Codebase and user instructions",
    "CLAUDE.md",
    "AGENTS.md",
    ".claude/rules/",
    "# Environment",
    "deferred tools",
    "skills are available",
    "skills were invoked",
    "agent types",
    "MCP Server Instructions",
    "lan mode",
];

/// Open a reminder that was about one moment only.
pub const PASSING: [&str; 3] = [
    "<total_tokens>",
    "The user hasn't heard from you in a while",
    "The task tools haven't been used",
];

/// The parts of a text: `(is a reminder, text)`, trimmed, without tags and without empty parts.
pub fn split_reminders(text: &str) -> impl Iterator<Item = (bool, &str)> {
    static OPENS: LazyLock<Finder> = LazyLock::new(|| Finder::new(REMINDER_OPEN));
    let mut rest = text;
    let pairs = std::iter::from_fn(move || {
        let whole = std::mem::take(&mut rest);
        let tagged = OPENS.find(whole.as_bytes()).and_then(|at| {
            let (before, after) = (&whole[..at], &whole[at + REMINDER_OPEN.len()..]);
            let (reminder, after) = after.split_once(REMINDER_CLOSE)?;
            rest = after;
            Some([(false, before), (true, reminder)])
        });
        (!whole.is_empty()).then(|| tagged.unwrap_or([(false, whole), (true, "")]))
    });
    pairs.flatten().map(|(tagged, part)| (tagged, part.trim())).filter(|(_, part)| !part.is_empty())
}

/// The text inside each `<tag>…</tag>`.
pub fn tagged<'a>(text: &'a str, tag: &str) -> Vec<&'a str> {
    let close = format!("</{tag}>");
    let inner = text.split(&*format!("<{tag}>")).skip(1).collect::<Vec<_>>();
    inner.into_iter().filter_map(|part| Some(part.split_once(&close)?.0.trim())).collect()
}

pub fn opens_with(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.starts_with(phrase))
}

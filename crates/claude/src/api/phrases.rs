//! The wording by which Claude Code's own text is told from the user's, as of version 2.1.358.

use std::sync::LazyLock;

use memchr::memmem::Finder;

pub const REMINDER_OPEN: &str = "<system-reminder>";
pub const REMINDER_CLOSE: &str = "</system-reminder>";

/// Opens the billing line, which is the first block of the system prompt.
pub const ATTRIBUTION: &str = "x-anthropic-billing-header:";
/// Opens the instruction of the client's own compaction.
pub const COMPACTION: &str = "CRITICAL: Respond with TEXT ONLY";
/// These stand in the compaction's instruction if the user added to `/compact`, or wants only a
/// part summarised.
pub const COMPACTION_WISHES: [&str; 2] =
    ["\nAdditional Instructions:\n", "summary of the RECENT portion"];
/// Opens the history after the client's own compaction.
pub const CONTINUED: &str = "This session is being continued from a previous conversation";
/// Opens the client's own message after `--teleport`.
pub const MOVED: &str = "This session is being continued from another machine";
/// These open the last text of a request that borrows the history for a question on the side.
pub const SIDE_REQUESTS: [&str; 3] = [
    "This is a side question from the user",
    "[SUGGESTION MODE",
    "The user stepped away and is coming back",
];

/// These open the text that replaces an image or a document.
pub const MEDIA_PLACEHOLDERS: [&str; 6] = [
    "[media removed",
    "[media left out",
    "[Image removed",
    "[Document removed",
    "[image]",
    "[document]",
];

/// These two stand before and after a message that was typed in mid-turn.
pub const MID_TURN: &str = "The user sent a new message while you were working:";
pub const MID_TURN_END: &str = "\n\nThis is how Claude Code surfaces messages";
/// These open a reminder that quotes CLAUDE.md or its like. No model gets such a reminder as a
/// system message.
pub const INSTRUCTION_FILES: [&str; 3] =
    ["Codebase and user instructions", "Instruction files were re-read", "Contents of "];
/// These open the paragraphs that every model gets in the same order: @files and mid-turn messages.
pub const KEPT_IN_ORDER: [&str; 3] = ["Called the ", "Result of calling the ", MID_TURN];
/// Follows the result of a tool search, for some models only.
pub const TOOL_LOADED: &str = "Tool loaded.";
/// Stands before the user's reason in the result of a tool call that they turned down.
pub const REFUSED_CALL: &str = "The user doesn't want to proceed with this tool use";
pub const REFUSAL_REASON: &str = "the user said:";
/// Opens the text, or the failed result, that stands where the user pressed Esc.
pub const INTERRUPTED: &str = "[Request interrupted by user";

/// Stands before a working folder, in the description of the environment.
pub const WORKING_FOLDER: &str = "Primary working directory: ";
/// The tools that change a file, and the fields in which a file tool's input names it.
pub const EDITORS: [&str; 4] = ["Edit", "MultiEdit", "Write", "NotebookEdit"];
pub const PATH_FIELDS: [&str; 2] = ["file_path", "notebook_path"];

pub const SKILL: &str = "Base directory for this skill: ";
pub const SKILL_LAUNCHED: &str = "Launching skill";
/// Stands in place of a skill's text when it is called a second time.
pub const SKILL_STUB: &str = "is already loaded above";
/// Stands before each skill that the client restates after its own compaction.
pub const RESTATED_SKILL: &str = "\n### Skill: ";
/// Opens the block of a command that the client runs by itself, such as `/model`.
pub const LOCAL_COMMAND: &str = "<command-name>";
/// Opens the block of a command that stands for a prompt, whose text follows.
pub const PROMPT_COMMAND: &str = "<command-message>";
pub const COMMAND_NAME: &str = "command-name";
pub const COMMAND_ARGS: &str = "command-args";

/// These open a text in a user message that the user did not type.
pub const NOT_TYPED: &[&str] = &[
    MOVED,
    "Another Claude session sent a message",
    "[handback-",
    "<teammate-message",
    "<cross-session-message",
    "<channel source=",
    "<bash-stdout>",
    "<bash-stderr>",
    "<local-command-",
    "## Context Usage\n",
    "<ide_",
    "[Image: ",
    "[Image source: ",
    "Tool loaded.",
    "Continue from where you left off.",
    COMPACTION,
];
/// These open reminders that some versions of the client send without tags.
pub const BARE_REMINDERS: [&str; 5] = [
    "[SYSTEM NOTIFICATION",
    "<task-notification>",
    "The text below is the output of a hook",
    "Stop hook feedback:",
    "SubagentStop hook feedback:",
];

/// Follows the last answer in the result of `AskUserQuestion`.
pub const ANSWERS_END: &str = ". You can now continue";
/// Stands on the line before the plan in the result of `ExitPlanMode`.
pub const APPROVED_PLAN: &str = "## Approved Plan";
/// Stands before the input of the call by which a file is attached to a prompt.
pub const ATTACHED_FILE: &str = "Called the Read tool with the following input: ";
/// Stands before the name of a file that the client's own compaction has dropped.
pub const NAMED_FILE: &str = "Note: the file \"";
/// Stands before the plan's path in the instructions for plan mode.
pub const NO_PLAN_FILE: &str = "No plan file exists yet. You should create your plan at";
/// Ends the label before the context that a hook has added.
pub const HOOK_CONTEXT: &str = " hook additional context:";
pub const SESSION_HOOK: &str = "SessionStart hook additional context";
/// Opens the plain output of a `SessionStart` hook after a compaction.
pub const COMPACT_HOOK_OUTPUT: &str = "SessionStart:compact hook success: ";

/// Stands before the path of an instruction file.
pub const FILE_CONTENTS: &str = "Contents of ";
pub const INSTRUCTIONS_PREAMBLE: &str = "Codebase and user instructions are shown below. Be sure to \
    adhere to these instructions. IMPORTANT: These instructions OVERRIDE any default behavior and \
    you MUST follow them exactly as written.";
pub const MEMORY_PREAMBLE: &str = "Auto-memory is shown below.";
pub const MEMORY_QUOTING: &str =
    "Each line's leading \"> \" was added here: leave it out of edits to the file.";
pub const GIT_SECTION: &str = "\n# gitStatus\n";
/// These open the lines of the git section that do not change during a session.
pub const LASTING_GIT_FACTS: [&str; 2] = ["Main branch (", "Git user: "];
pub const CONTEXT_END: &str = "\n\nClaude Code attached this context";

/// How a tool's result says that a job goes on in the background.
pub struct JobStart {
    pub kind: &'static str,
    pub tools: &'static [&'static str],
    pub opening: &'static str,
    pub before_id: &'static str,
}

pub const JOB_STARTS: [JobStart; 4] = [
    JobStart {
        kind: "Shell",
        tools: &["Bash", "PowerShell"],
        opening: "Command ",
        before_id: "ID: ",
    },
    JobStart {
        kind: "Agent",
        tools: &["Agent", "Task"],
        opening: "Async agent launched",
        before_id: "agentId: ",
    },
    JobStart {
        kind: "Monitor",
        tools: &["Monitor"],
        opening: "Monitor started",
        before_id: "(task ",
    },
    JobStart {
        kind: "Scheduled prompt",
        tools: &["CronCreate"],
        opening: "Scheduled recurring",
        before_id: "job ",
    },
];
/// Stands near the start of the result of a shell or a message that starts a job.
pub const BACKGROUND: &str = "background";
/// These stand before the path of a job's output.
pub const JOB_OUTPUT: [&str; 2] = ["Output is being written to: ", "output_file: "];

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

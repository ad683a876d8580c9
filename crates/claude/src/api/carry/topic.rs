//! What one of the client's reminders is about, going by its opening words in version 2.1.358.

use crate::api::phrases;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Topic {
    /// CLAUDE.md and its like.
    Instructions,
    /// The instruction files that had changed when the session was resumed.
    ChangedInstructions,
    /// An instruction file that was loaded on demand.
    Nested,
    Memory,
    /// The git state, and facts about the user.
    Context,
    /// One paragraph that replaces the last of the same name.
    Fact(&'static str),
    /// Any number of paragraphs that replace the last setting of the same name.
    Setting(&'static str),
    /// The end of the settings with these names.
    Ends(&'static [&'static str]),
    /// A list, or a change to one: tools, agents, skills, servers.
    Listing,
    Hook,
    /// The plan, the skills and the running jobs, as the client restates them after its compaction.
    Plan,
    Skills,
    Job,
    Notification,
    /// Names a file whose text was attached.
    Attachment,
    /// One paragraph about one moment only.
    Passing,
    /// Text from a file, a tool or an editor, which was about one moment only.
    Data,
    Unknown,
}

impl Topic {
    pub fn of(text: &str) -> Self {
        let first_line = text.lines().next().unwrap_or_default();
        if let Some((_, topic)) = OPENINGS.iter().find(|(opening, _)| text.starts_with(opening)) {
            *topic
        } else if nested_path(text).is_some() {
            Self::Nested
        } else if hook_label(text).is_some() {
            Self::Hook
        } else if first_line.contains(" output style is active") {
            Self::Fact("style in force")
        } else if first_line.starts_with("Task ") && first_line.contains(" (type: ") {
            Self::Job
        } else {
            Self::Unknown
        }
    }

    /// Whether a reminder of this topic quotes free text, so that nothing tells where the quotation
    /// ends.
    pub fn quotes_others(self) -> bool {
        matches!(
            self,
            Self::Hook | Self::Nested | Self::Plan | Self::Skills | Self::Notification | Self::Data
        )
    }

    /// Whether a paragraph with no known opening belongs to `so_far`.
    fn goes_on(self, so_far: &str) -> bool {
        match self {
            Self::Fact(_) | Self::Job | Self::Attachment | Self::Passing => false,
            Self::Notification => !so_far.ends_with("</task-notification>"),
            _ => true,
        }
    }
}

/// Splits a system message into its reminders, which the client joins with a blank line.
pub(super) fn split(text: &str) -> Vec<(Topic, &str)> {
    let mut parts: Vec<(Topic, usize, usize)> = Vec::new();
    let mut start = 0;
    for paragraph in text.split("\n\n") {
        let (topic, end) = (Topic::of(paragraph.trim_start()), start + paragraph.len());
        match parts.last_mut() {
            Some((last, from, to))
                if topic == Topic::Unknown && last.goes_on(&text[*from..*to]) =>
            {
                *to = end;
            }
            _ => parts.push((topic, start, end)),
        }
        start = end + 2;
    }
    parts.into_iter().map(|(topic, start, end)| (topic, text[start..end].trim())).collect()
}

/// The event and the kind of a hook's output: `("PostToolUse:Edit", "success")`.
pub(super) fn hook_label(text: &str) -> Option<(&str, &str)> {
    let skipped = usize::from(text.starts_with(HOOK_PREAMBLE));
    let (event, rest) = text.lines().nth(skipped)?.split_once(" hook ")?;
    let kind = HOOK_OUTPUTS.into_iter().find(|kind| rest.starts_with(kind))?;
    (!event.contains(' ')).then_some((event, kind))
}

/// The path of an instruction file that was loaded on demand.
pub(super) fn nested_path(text: &str) -> Option<&str> {
    let line = text.lines().next()?;
    let line = line.strip_prefix("tool.call hook additional context: ").unwrap_or(line);
    line.strip_prefix(phrases::FILE_CONTENTS)?.strip_suffix(':')
}

pub(super) const PLAN_MODE: [&str; 3] = ["plan mode", "plan mode again", "plan mode still"];
const AUTO_MODE: [&str; 2] = ["auto mode", "auto mode still"];

const HOOK_PREAMBLE: &str = "The text below is the output of a hook";
const HOOK_OUTPUTS: [&str; 5] =
    ["success:", "additional context:", "feedback:", "blocking error", "stopped continuation:"];

/// The opening words of each topic. The first entry that matches counts.
const OPENINGS: &[(&str, Topic)] = &[
    ("Codebase and user instructions", Topic::Instructions),
    ("Instruction files were re-read", Topic::ChangedInstructions),
    ("Auto-memory is shown below", Topic::Memory),
    ("As you answer the user's questions, you can use", Topic::Context),
    ("# Environment\nYou have been invoked", Topic::Fact("environment")),
    ("# Environment update\n - Primary working directory", Topic::Fact("folder")),
    ("# Environment update", Topic::Listing),
    ("You are powered by the model", Topic::Fact("model")),
    ("Today's date is", Topic::Fact("date")),
    ("The date has changed", Topic::Fact("date")),
    ("Attribution for git commits", Topic::Setting("attribution")),
    ("# Output Style: ", Topic::Setting("style")),
    ("# Language\nAlways respond in", Topic::Setting("language")),
    ("The language preference was cleared", Topic::Ends(&["language"])),
    ("Plan mode is active", Topic::Setting(PLAN_MODE[0])),
    ("## Re-entering Plan Mode", Topic::Setting(PLAN_MODE[1])),
    ("Plan mode still active", Topic::Fact(PLAN_MODE[2])),
    ("## Exited Plan Mode", Topic::Ends(&PLAN_MODE)),
    ("While auto mode is active", Topic::Setting(AUTO_MODE[0])),
    ("## Auto Mode Active", Topic::Setting(AUTO_MODE[0])),
    ("Auto mode still active", Topic::Fact(AUTO_MODE[1])),
    ("## Exited Auto Mode", Topic::Ends(&AUTO_MODE)),
    ("The following deferred tools", Topic::Listing),
    ("The following tools just became available", Topic::Listing),
    ("Available agent types", Topic::Listing),
    ("New agent types", Topic::Listing),
    ("The following agent types", Topic::Listing),
    ("The following skills are available", Topic::Listing),
    ("New skills discovered", Topic::Listing),
    ("# MCP Server Instructions", Topic::Listing),
    ("The following MCP servers", Topic::Listing),
    ("A plan file exists from plan mode", Topic::Plan),
    ("The following skills were invoked", Topic::Skills),
    ("Background shell ", Topic::Job),
    ("Background monitor ", Topic::Job),
    ("Background agent ", Topic::Job),
    ("[SYSTEM NOTIFICATION", Topic::Notification),
    ("<task-notification>", Topic::Notification),
    (phrases::ATTACHED_FILE, Topic::Attachment),
    (phrases::NAMED_FILE, Topic::Attachment),
    ("Result of calling the ", Topic::Data),
    ("<new-diagnostics>", Topic::Data),
    ("<mcp-resource", Topic::Data),
    ("The user selected the ", Topic::Data),
    ("The task tools haven't been used", Topic::Data),
    ("The TodoWrite tool hasn't been used", Topic::Data),
    ("Called the ", Topic::Passing),
    // A file that has changed on disk, or was attached in part. Its lines are numbered, never blank.
    ("Note: /", Topic::Passing),
    ("Note: The file ", Topic::Passing),
    ("<total_tokens>", Topic::Passing),
    ("Token usage: ", Topic::Passing),
    ("USD budget: ", Topic::Passing),
    ("The user hasn't heard from you in a while", Topic::Passing),
    ("The user opened the file ", Topic::Passing),
    ("The user included the keyword ", Topic::Passing),
    ("The user has expressed a desire to invoke", Topic::Passing),
    ("The user's message ", Topic::Passing),
];

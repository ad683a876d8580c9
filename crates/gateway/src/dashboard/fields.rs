//! The settings that the page may see and change, with the words that it shows for them.
//!
//! A new setting stays out until someone lists it here. None may run a program, hold a secret, or
//! choose where a conversation or a key is sent.

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub struct Field {
    pub name: &'static str,
    label: &'static str,
    help: &'static str,
    /// Each value with its label, for a setting that takes only these values.
    #[serde(skip_serializing_if = "Option::is_none")]
    choices: Option<&'static [(&'static str, &'static str)]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<Unit>,
}

/// What a number counts, which decides how the page writes it.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Unit {
    Tokens,
    Bytes,
}

impl Field {
    const fn new(name: &'static str, label: &'static str) -> Self {
        Self { name, label, help: "", choices: None, unit: None }
    }

    const fn help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }

    const fn choices(self, choices: &'static [(&'static str, &'static str)]) -> Self {
        Self { choices: Some(choices), ..self }
    }

    const fn unit(self, unit: Unit) -> Self {
        Self { unit: Some(unit), ..self }
    }
}

pub fn is_offered(name: &str) -> bool {
    FIELDS.iter().any(|field| field.name == name)
}

pub const FIELDS: &[Field] = &[
    Field::new("compaction.enabled", "Compact in the background")
        .help("Off, no new summary is written. Those in force stay."),
    Field::new("compaction.threshold", "Threshold")
        .help(
            "The context at which a summary starts, such as `400k`. `auto` is the size at which \
             it pays for itself.",
        )
        .unit(Unit::Tokens),
    Field::new("compaction.min_interval", "Least time between summaries")
        .help("Such as `30m`. It yields when the window is near."),
    Field::new("compaction.verbatim", "Your words kept verbatim")
        .help(
            "The tokens of your own prompts that are carried beside a summary. With the model's \
             replies, the dialogue takes up to two and a half times as many.",
        )
        .unit(Unit::Tokens),
    Field::new("compaction.instructions", "Instructions for every summary")
        .help("Such as `List each ticket number, and every command that failed.`"),
    Field::new("compaction.form", "Form of a summary")
        .help("A signed summary keeps the model's recent thinking valid. Codex gets text.")
        .choices(&[("auto", "Signed where possible"), ("text", "Always text")]),
    Field::new("compaction.notices", "Notices in the agent")
        .help(
            "Lines in the session, which the model never sees. Overflow is announced at every \
             level.",
        )
        .choices(&[
            ("true", "Swaps and failures"),
            ("all", "Every step, subagents too"),
            ("false", "None"),
        ]),
    Field::new("compaction.status_line", "Status line")
        .help("In Claude Code, shown by `pauseless run` if you have none of your own."),
    Field::new("compaction.exclude", "Excluded folders").help(
        "One whole path on each line, such as `~/work`. No summary is written there or \
             below.",
    ),
    Field::new("idle.mode", "When a session is idle")
        .help("An idle summary is used only if the cache has expired when you return.")
        .choices(&[
            ("auto", "Keep warm, then summarise"),
            ("ask", "The same, but ask me"),
            ("warm-only", "Only keep warm"),
            ("off", "Do nothing"),
        ]),
    Field::new("idle.keep_warm", "Keep-warm reads").help(
        "How many in one idle period. `auto` goes on while your return is likely enough to \
             pay for it.",
    ),
    Field::new("idle.floor", "Smallest context to summarise")
        .help("A smaller session is only kept warm.")
        .unit(Unit::Tokens),
    Field::new("idle.daily_cap", "Daily cap for idle work")
        .help("In dollars, over all sessions. On a plan, tokens count by the plan's weights."),
    Field::new("idle.notify", "Desktop notification").help("When a summary is held."),
    Field::new("storage.enabled", "Keep text on disk").help(
        "Off, new summaries and archived messages last only until the gateway stops. What \
             is on the disk already stays until it expires or you delete it.",
    ),
    Field::new("storage.keep", "Keep a conversation for")
        .help("After its last use, such as `30d`. Its costs stay until you forget it."),
    Field::new("storage.max_size", "Largest archive")
        .help("Past this size, the least recently used conversations go.")
        .unit(Unit::Bytes),
    Field::new("handoff.enabled", "Write handoffs")
        .help("In repositories with a HANDOFF.md of yours, or after `pauseless handoff init`."),
    Field::new("handoff.commit", "Commit the file")
        .help("Locally, and that file alone. Nothing is pushed."),
    Field::new("handoff.min_prompts", "Fewest prompts")
        .help("A session with fewer gets no handoff, unless it changed enough files."),
    Field::new("handoff.min_files", "Fewest changed files")
        .help("A session that changed this many gets one, however short it was."),
    Field::new("handoff.model", "Model")
        .help("Empty for the session's own, which reads its warm cache."),
    Field::new("handoff.codex_model", "Model for Codex").help("Empty for the thread's own."),
    Field::new("handoff.daily_cap", "Daily cap for handoffs").help("In dollars at API prices."),
    Field::new("handoff.notify", "Desktop notification").help("When a handoff has been written."),
    Field::new("overflow.daily_cap", "Daily cap for the secondary").help(
        "In dollars, for both agents, by the local day, with summaries and tests. Past it, \
             nothing more goes to the secondary until midnight. Requests that are under way \
             still finish.",
    ),
    Field::new("overflow.chain", "Models to try first")
        .help("Other models of your Claude plan, one on each line. Codex has no such list."),
    Field::new("overflow.on_spend_cap", "On a spend cap too")
        .help("An API key's spend cap counts as a limit."),
    Field::new("overflow.exclude", "Excluded folders").help(
        "One whole path on each line, such as `~/work`. Sessions there or below never go to \
             the secondary.",
    ),
    Field::new("awake.while", "Only while")
        .help("At other times the computer sleeps as usual.")
        .choices(&[
            ("on", "The gateway runs"),
            ("open", "A session is open"),
            ("working", "A session is working"),
        ]),
    Field::new("awake.limit", "Time limit")
        .help("Since you last used the computer, such as `8h`, or `none`."),
    Field::new("awake.battery_floor", "Battery floor")
        .help("The charge, in percent, at which it is let go. It is also let go when it runs hot."),
    Field::new("hotspot.needs_lid_shut", "Only with the lid shut")
        .help("With the lid open, you choose the network yourself."),
    Field::new("hotspot.needs_session", "Only with a session open")
        .help("So that nothing else spends your mobile data."),
    Field::new("hotspot.check_every", "Check every").help("How often the connection is tried."),
    Field::new("hotspot.misses", "Failed checks before a join")
        .help("In a row. An outage of the API alone does not count."),
    Field::new("hotspot.retry_after", "Retry after").help("The wait after a join that failed."),
    Field::new("hotspot.give_up_after", "Give up after").help("How long it goes on trying."),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_field_is_a_setting_that_takes_each_of_its_choices() {
        for Field { name, choices, .. } in FIELDS {
            assert_eq!(config::get(&config::Settings::default(), name).unwrap().len(), 1, "{name}");
            let (section, key) = name.split_once('.').unwrap();
            for (value, _) in choices.unwrap_or_default() {
                let file = serde_json::json!({ section: { key: value } });
                serde_json::from_value::<config::Settings>(file).unwrap();
            }
        }
    }
}

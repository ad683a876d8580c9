//! Removing text that is not the session's own: the client's standing reminders, and our pins.

use std::borrow::Cow;

use conversation::Role;
use conversation::carry::pins;

use super::topic::{self, Topic};
use crate::api::phrases::{self, REMINDER_OPEN};

/// What the archive keeps of one text in a message of this role.
pub fn without_boilerplate(role: Role, text: &str) -> Cow<'_, str> {
    if role == Role::System {
        let text = without_our_pins(text);
        let kept = topic::split(&text).into_iter().filter(|(topic, text)| is_kept(*topic, text));
        return kept.map(|(_, text)| text).collect::<Vec<_>>().join("\n\n").into();
    }
    if text.starts_with(phrases::SKILL) {
        return "".into();
    }
    // A reminder ends at the last closing tag, since the file in it may hold one too.
    let inner = text.trim_start().strip_prefix(REMINDER_OPEN);
    let Some((reminder, typed)) = inner.and_then(|it| it.rsplit_once(phrases::REMINDER_CLOSE))
    else {
        return text.into();
    };
    let reminder = without_our_pins(reminder.trim());
    match is_kept(Topic::of(&reminder), &reminder) {
        true => format!("{REMINDER_OPEN}\n{reminder}\n{}{typed}", phrases::REMINDER_CLOSE).into(),
        false => typed.trim_start().into(),
    }
}

/// Removes a list of pins from a hook's output, and the output's label if nothing else follows it.
pub(super) fn without_our_pins(text: &str) -> Cow<'_, str> {
    let Cow::Owned(rest) = pins::without_pins(text) else { return text.into() };
    let is_label = |paragraph: &&str| paragraph.trim_end().ends_with(phrases::HOOK_CONTEXT);
    rest.split("\n\n").filter(|it| !is_label(it)).collect::<Vec<_>>().join("\n\n").into()
}

/// Whether a reminder tells of something that happened in this session. One of an unknown topic may.
fn is_kept(topic: Topic, text: &str) -> bool {
    match topic {
        // A mid-turn message has no topic, and so is joined to the reminder before it.
        _ if text.contains(phrases::MID_TURN) => true,
        Topic::Hook => !topic::hook_label(text).is_some_and(|it| it.0.starts_with("SessionStart")),
        // A note on a file that has changed is a passing one, and quotes the change.
        Topic::Passing => text.starts_with("Note: "),
        Topic::Data => !text.starts_with("The task tools") && !text.starts_with("The TodoWrite"),
        Topic::Plan | Topic::Job | Topic::Notification | Topic::Attachment => true,
        Topic::Unknown => !text.is_empty(),
        Topic::Instructions
        | Topic::ChangedInstructions
        | Topic::Nested
        | Topic::Memory
        | Topic::Context
        | Topic::Fact(_)
        | Topic::Setting(_)
        | Topic::Ends(_)
        | Topic::Listing
        | Topic::Skills => false,
    }
}

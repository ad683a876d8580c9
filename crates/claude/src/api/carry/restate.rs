//! Writing the carried state out, within its budgets.

use std::collections::HashSet;
use std::fmt::Write;

use serde_json::json;
use wire::json::Object;

use super::{Budget, Carried, Item, Lifetime, Origin, RELAYED, disarm, within};
use crate::api::message::{Role, message, text_block};
use crate::api::phrases::{REMINDER_CLOSE, REMINDER_OPEN};

/// In all of these, `cut` is the number of messages that the summary replaces. What came later is
/// still in the history, and is repeated only where the older text would otherwise override it.
impl Carried {
    /// The reminders in force, such as CLAUDE.md, each in its tags.
    pub(crate) fn reminders(&self, budget: Budget) -> Vec<String> {
        let notes = in_force(&self.reminders, budget).into_iter();
        notes.map(|text| format!("{REMINDER_OPEN}\n{text}\n{REMINDER_CLOSE}")).collect()
    }

    /// The system message that restores the environment, the effort and added tools.
    pub(crate) fn system_message(&self, cut: usize, budget: Budget) -> Option<String> {
        let text = in_force(&self.system_texts, budget).join("\n\n");
        let text = (!text.is_empty()).then(|| text_block(&text));
        let changes = self.tool_changes.iter().filter(|change| change.index < cut);
        let blocks: Vec<_> = text.into_iter().chain(changes.map(|it| it.text.clone())).collect();
        let message = message(Role::System, &blocks);
        match &self.output_config {
            Some(config) => {
                Some(Object::parse(&message)?.with("output_config", config).to_string())
            }
            None => (!blocks.is_empty()).then_some(message),
        }
    }

    /// The tools that the restated state refers to, and that a request must therefore offer.
    pub(crate) fn tools(&self, cut: usize) -> Vec<String> {
        let loaded =
            self.loaded_tools.iter().filter(|tool| tool.index < cut).map(|tool| &tool.text);
        let added = (self.tool_changes.iter())
            .filter(|change| change.index < cut && change.text.contains("\"tool_reference\""));
        loaded.chain(added.map(|change| &change.about)).cloned().collect()
    }

    /// A search that loads the deferred tools again: the call's message, and the result's block.
    pub(crate) fn tool_search(&self, cut: usize, id: &str) -> Option<(String, String)> {
        let loaded = self.loaded_tools.iter().filter(|tool| tool.index < cut);
        let names: Vec<&str> = loaded.map(|tool| tool.text.as_str()).collect();
        let input =
            json!({ "query": format!("select:{}", names.join(",")), "max_results": names.len() });
        let call = json!({ "type": "tool_use", "id": id, "name": "ToolSearch", "input": input });
        let references: Vec<_> = names
            .iter()
            .map(|name| json!({ "type": "tool_reference", "tool_name": name }))
            .collect();
        let result = json!({ "type": "tool_result", "tool_use_id": id, "content": references });
        (!names.is_empty()).then(|| (message(Role::Assistant, [call]), result.to_string()))
    }

    pub(crate) fn skills(&self, cut: usize, budget: Budget) -> String {
        let loaded = || self.skills.iter().filter(|skill| skill.index < cut);
        let kept = within(budget.instructions, loaded().rev());
        let mut out = String::new();
        for skill in &kept {
            _ = writeln!(out, "<skill name={:?}>\n{}\n</skill>", skill.about, skill.text);
        }
        let left_out = loaded().rev().filter(|skill| kept.iter().all(|it| it.about != skill.about));
        for skill in left_out.take(MAX_LISTED_ITEMS) {
            let source = clip(skill.text.lines().next().unwrap_or_default(), 200);
            _ = writeln!(
                out,
                "Left out for length, read it again if needed: {} ({source})",
                skill.about
            );
        }
        section("Skills and commands loaded earlier. Keep to them, but do not run them again", &out)
    }

    /// The user's own messages. Short ones go first, since rules are short and pastes are long.
    pub fn words(&self, cut: usize, budget: Budget) -> String {
        let said: Vec<_> = self.words.iter().filter(|item| item.index < cut).collect();
        let mut by_claim: Vec<_> = said.iter().rev().copied().collect();
        by_claim.sort_by_key(|item| SIZE_CLASSES.partition_point(|size| *size < item.text.len()));
        // The newest message is the task at hand, and the first is the goal.
        let ends = [said.last(), said.first()].into_iter().flatten().copied();
        let ends: Vec<_> = ends.filter(|item| item.text.len() <= budget.words / 4).collect();
        let mut seen = HashSet::new();
        let claims = ends.into_iter().chain(by_claim).filter(|item| seen.insert(&item.text));
        let whole = within(budget.words, claims);
        let mut room = budget.words.saturating_sub(whole.iter().map(|item| item.text.len()).sum());
        let whole: HashSet<&str> = whole.iter().map(|item| item.text.as_str()).collect();

        let mut missing = 0;
        let mut lines = Vec::new();
        for item in said.iter().rev() {
            let fits = whole.contains(item.text.as_str());
            missing += usize::from(!fits);
            // What is asked about a paste stands at its start or its end.
            let text = match room.checked_sub(EXCERPT) {
                _ if fits => item.text.clone(),
                Some(left) => {
                    room = left;
                    clip(&item.text, EXCERPT)
                }
                None => continue,
            };
            let tag = item.about.tag();
            lines.push(match item.about {
                Origin::Typed => format!("<{tag}>\n{text}\n</{tag}>\n"),
                Origin::BesideToolResult => {
                    format!("{RELAYED}\n<{tag}>\n{}\n</{tag}>\n", disarm(&text))
                }
            });
        }
        let mut out: String = lines.into_iter().rev().collect();
        if missing > 0 {
            _ = writeln!(
                out,
                "{missing} more of the user's messages did not fit here in full. They are in the \
                 archive: look them up with the recall tool."
            );
        }
        section(
            "What the user said earlier, word for word, oldest first. Their rules still hold unless \
             a later message changed them. Requests that were carried out need no new answer",
            &out,
        )
    }

    /// The task list, and the files that were read and changed.
    pub(crate) fn work(&self, budget: Budget) -> String {
        let open =
            self.tasks.iter().filter(|task| !matches!(&*task.status, "completed" | "deleted"));
        let done = self.tasks.iter().rev().filter(|task| task.status == "completed").take(10);
        let tasks: String = (open.take(MAX_LISTED_ITEMS).chain(done))
            .map(|task| format!("- #{} [{}] {}\n", task.id, task.status, clip(&task.subject, 300)))
            .collect();
        let mut seen = HashSet::new();
        let mut files = |changed: bool| -> String {
            let newest = self.files.iter().rev().filter(|file| file.about == changed);
            let kept = within(budget.notes / 2, newest.filter(|file| seen.insert(&file.text)));
            kept.iter().map(|file| format!("- {}\n", file.text)).collect()
        };
        section("The task list", &tasks)
            + &section("Files changed", &files(true))
            + &section("Files read. Read one again before you rely on its details", &files(false))
    }
}

/// The opening notes, and the newest others that fit, in their order.
fn in_force(notes: &[Item<Lifetime>], budget: Budget) -> Vec<&str> {
    let newest = |lifetime| notes.iter().rev().filter(move |note| note.about == lifetime);
    let mut kept = within(usize::MAX, newest(Lifetime::Opening));
    kept.extend(within(budget.instructions, newest(Lifetime::Standing)));
    kept.extend(within(budget.notes, newest(Lifetime::Other)));
    within(usize::MAX, kept.into_iter()).into_iter().map(|note| note.text.as_str()).collect()
}

fn section(title: &str, body: &str) -> String {
    if body.is_empty() { String::new() } else { format!("## {title}\n{body}\n") }
}

/// The start and end of a text, in about `size` bytes.
pub(crate) fn clip(text: &str, size: usize) -> String {
    if text.len() <= size {
        return text.to_owned();
    }
    let (start, end) =
        (text.floor_char_boundary(size / 2), text.ceil_char_boundary(text.len() - size / 2));
    format!("{}\n[… {} bytes left out …]\n{}", &text[..start], end - start, &text[end..])
}

/// Within a class of sizes, the newest message wins.
const SIZE_CLASSES: [usize; 4] = [200, 600, 2_000, 8_000];
const EXCERPT: usize = 800;
const MAX_LISTED_ITEMS: usize = 50;

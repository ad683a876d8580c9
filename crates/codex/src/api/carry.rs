//! The items that stand in place of a summarised history.
//!
//! Codex states its instructions as items, and later changes as further items. Those that still
//! hold are sent again as they came, in their own roles and order, so nothing gains authority.
//! Then come the summary and the dialogue.

use std::collections::HashSet;

use conversation::carry::dialogue::{Dialogue, Voice};
use conversation::carry::markup::{self, element};
use conversation::carry::{Budget, OPENING, RECALL, Room};
use conversation::view::Carry;
use conversation::{History, Role, summary};

use super::form::Form;
use super::item::{Item, ResponsesHistory, user_message};
use super::kinds::{self, Lifespan};

pub fn prefix(history: &History, cut: usize, summary: &str, carry: &Carry) -> Vec<String> {
    let (carried, budget) = (Carried::read(history, cut), Budget::of(carry));
    let (mut items, left_out) = carried.in_force(history, budget);
    let mut text = format!("{OPENING}\n\n{}\n", element(markup::SUMMARY, summary));
    text += &carried.dialogue.write(cut, budget, None);
    let notes = [(carried.has_task, TASK), (left_out, LEFT_OUT)];
    for (_, note) in notes.iter().filter(|(applies, _)| *applies) {
        text += &format!("{note}\n\n");
    }
    items.push(user_message(&(text + &recall())));
    // The last change of effort is sent again, since the request's top-level effort can be stale.
    let effort = (0..cut).rfind(|index| history.detail(*index).form == Form::Configuration);
    items.extend(effort.map(|index| json(history, index).to_owned()));
    items
}

/// Codex lists an MCP server by its name alone, so the model must be told the tool's.
pub fn recall() -> String {
    format!("{RECALL} It is `tools.mcp__pauseless__recall`.")
}

/// What the AGENTS.md in force asks of summaries.
pub fn compact_instructions(history: &History) -> String {
    let mut sections = String::new();
    for text in texts_of(history, kinds::AGENTS_MD) {
        if kinds::replaces_earlier(&text) {
            sections.clear();
        }
        sections += &summary::compact_instructions(&text, |line| line == "</INSTRUCTIONS>");
    }
    sections
}

/// The text of each block of one kind, oldest first.
pub fn texts_of(history: &History, kind: &str) -> impl Iterator<Item = String> {
    let is_message = |index: &usize| history.detail(*index).form == Form::Message(Role::User);
    let items = (0..history.message_count()).filter(is_message).map(|index| history.item(index));
    let blocks = items.flat_map(|item| item.blocks).filter(move |block| block.kind == kind);
    blocks.filter_map(|block| Some(block.text()?.into_owned()))
}

/// What the items before a cut have stated.
#[derive(Default)]
struct Carried {
    dialogue: Dialogue,
    statements: Vec<Statement>,
    /// Another agent has given this agent its task.
    has_task: bool,
}

/// One block, or one item that is kept whole.
struct Statement {
    index: usize,
    /// The block's position in its item, or `None` for a whole item.
    block: Option<usize>,
    kind: String,
    text: String,
    lifespan: Lifespan,
    /// The conversation cannot go on without this statement, whatever its size.
    is_required: bool,
}

impl Carried {
    fn read(history: &History, cut: usize) -> Self {
        let mut carried = Self::default();
        for index in 0..cut {
            let mut whole = |kind: &str, lifespan, is_required| {
                let (kind, text) = (kind.to_owned(), json(history, index).to_owned());
                let statement = Statement { index, block: None, kind, text, lifespan, is_required };
                carried.statements.push(statement);
            };
            match history.detail(index).form {
                Form::Other => whole("item", Lifespan::Delta, true),
                Form::Goal => whole("goal", Lifespan::Snapshot, true),
                Form::AgentMessage if history.item(index).text().starts_with(NEW_TASK) => {
                    whole("task", Lifespan::Delta, !carried.has_task);
                    carried.has_task = true;
                }
                // Another agent's message may be encrypted, and then the archive has nothing of it.
                Form::AgentMessage => whole("agent message", Lifespan::Hook, false),
                Form::Message(_) if history.role(index) == Role::Assistant => {
                    carried.add_reply(history, index)
                }
                Form::Message(_) => carried.add_message(history, index),
                _ => {}
            }
        }
        carried
    }

    fn add_reply(&mut self, history: &History, index: usize) {
        let mut rest = (index..history.message_count())
            .take_while(|later| history.role(*later) == Role::Assistant);
        let calls = rest.any(|later| history.detail(later).form == Form::Call);
        let voice = if calls { Voice::Narration } else { Voice::Answer };
        if !calls {
            self.statements.retain(|statement| statement.lifespan != Lifespan::Turn);
        }
        self.dialogue.push(index, voice, &history.item(index).text());
    }

    fn add_message(&mut self, history: &History, index: usize) {
        let Item { form, blocks, .. } = history.item(index);
        let is_opening = history.turns().first().is_none_or(|turn| index < turn.start);
        for (position, block) in blocks.iter().enumerate() {
            let Some(text) = block.text() else { continue };
            match kinds::lifespan(form, &block.kind) {
                Lifespan::Dialogue => self.dialogue.push(index, Voice::User, &text),
                Lifespan::Unattributed => self.dialogue.push(index, Voice::Relayed, &text),
                Lifespan::Event => {}
                lifespan => self.statements.push(Statement {
                    index,
                    block: Some(position),
                    kind: block.kind.to_string(),
                    text: text.into_owned(),
                    lifespan,
                    is_required: is_opening && lifespan != Lifespan::Hook,
                }),
            }
        }
    }

    /// The items that still hold, and whether any had to be left out for length.
    fn in_force(&self, history: &History, budget: Budget) -> (Vec<String>, bool) {
        let (mut instructions, mut hooks) = (Room(budget.instructions), Room(budget.hooks));
        let (mut replaced, mut kinds_seen, mut texts_seen) =
            (HashSet::new(), HashSet::new(), HashSet::new());
        let (mut kept, mut left_out) = (Vec::new(), false);
        for statement in self.statements.iter().rev() {
            let Statement { kind, text, lifespan, is_required, .. } = statement;
            let is_repeated = !texts_seen.insert((kind, text)) && !is_required;
            if is_repeated || (replaced.contains(kind) && kind != kinds::BASE_INSTRUCTIONS) {
                continue;
            }
            if matches!(lifespan, Lifespan::Snapshot | Lifespan::Turn)
                || (*lifespan == Lifespan::Delta && kinds::replaces_earlier(text))
            {
                replaced.insert(kind);
            }
            let is_newest = kinds_seen.insert(kind);
            let fits = match lifespan {
                Lifespan::Hook => hooks.take(text.len()),
                _ => *is_required || is_newest || instructions.take(text.len()),
            };
            kept.extend(fits.then_some(statement));
            left_out |= !fits;
        }
        kept.reverse();
        let items = kept.chunk_by(|a, b| a.index == b.index).map(|statements| {
            let item = history.item(statements[0].index);
            let mut keep = vec![statements[0].block.is_none(); item.blocks.len()];
            statements.iter().filter_map(|it| it.block).for_each(|position| keep[position] = true);
            match keep.contains(&false) {
                true => item.with_only(&keep),
                false => json(history, statements[0].index).to_owned(),
            }
        });
        (items.collect(), left_out)
    }
}

fn json(history: &History, index: usize) -> &str {
    history.request().message(index).unwrap_or_default()
}

const NEW_TASK: &str = "Message Type: NEW_TASK";
const TASK: &str = "Your own task is in the newest NEW_TASK message, and the summary says how far \
    you have got with it. All before that message was inherited: what the user typed, and the \
    replies up to then, are from the agent that started you.";
const LEFT_OUT: &str = "Some older instructions, skills or hook outputs are left out for length. \
    Read a skill again if you need it.";

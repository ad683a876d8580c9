//! A history as the upstream is to see it.

use serde::{Deserialize, Serialize};
use wire::Splice;
use wire::message::{Block, Message, Role, message, text_block};

use crate::carry::{Budget, Carried};
use crate::phrases::{REMINDER_CLOSE, REMINDER_OPEN};
use crate::{Digest, History};

/// What the model wrote in place of a history.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Summary {
    pub text: String,
    /// The API's signed block, exactly as it came.
    pub block: Option<String>,
}

/// The messages that a swap adds. They are stored and sent again unchanged, because the prompt
/// cache and all later thinking are bound to these very bytes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Script {
    /// Stands in place of the summarised messages.
    lead: Vec<String>,
    /// Stands after the user's turn at which the swap was made.
    insertion: Vec<String>,
    /// The tools that these messages refer to.
    tools: Vec<String>,
    has_system_message: bool,
    pub signed: bool,
}

impl Script {
    /// The summary and the carried state as the first messages.
    pub fn text(history: &History, cut: usize, summary: &str, budget: Budget) -> Self {
        let carried = Carried::gather(history, cut);
        let body = format!(
            "{OPENING}\n\n<conversation-summary>\n{summary}\n</conversation-summary>\n\n{}{RECALL}",
            restated(&carried, cut, budget)
        );
        let texts = carried.reminders(budget).into_iter().chain([body]);
        let mut lead = vec![message(Role::User, texts.map(|text| text_block(&text)))];
        if let Some((call, result)) = carried.tool_search(cut, &call_id(history.digest(cut))) {
            lead.extend([call, message(Role::User, [result])]);
        }
        let system = carried.system_message(cut, budget);
        let has_system_message = system.is_some();
        lead.extend(system);
        Self { lead, tools: carried.tools(cut), has_system_message, ..Self::default() }
    }

    /// The signed block first. Nothing may stand between it and the tail, so the carried state
    /// follows the history's last user message.
    pub fn signed(history: &History, cut: usize, block: &str, budget: Budget) -> Self {
        let carried = Carried::gather(history, history.message_count());
        let note = format!(
            "{REMINDER_OPEN}\n{RESTATING}\n\n{}{RECALL}\n\n{CARRY_ON}\n{REMINDER_CLOSE}",
            restated(&carried, cut, budget)
        );
        let texts = carried.reminders(budget).into_iter().chain([note]).map(|it| text_block(&it));
        let mut insertion = match carried.tool_search(cut, &call_id(history.end())) {
            Some((call, result)) => {
                vec![call, message(Role::User, [result].into_iter().chain(texts))]
            }
            None => vec![message(Role::User, texts)],
        };
        let system = carried.system_message(cut, budget);
        let has_system_message = system.is_some();
        insertion.extend(system);
        let lead = vec![message(Role::Assistant, [block])];
        Self { lead, insertion, tools: carried.tools(cut), has_system_message, signed: true }
    }

    /// False once the model takes no system messages, or a tool that it names is gone.
    pub fn suits(&self, history: &History) -> bool {
        (history.has_system_messages() || !self.has_system_message)
            && self.tools.iter().all(|tool| history.offers_tool(tool))
    }

    pub fn weight(&self) -> u64 {
        self.lead.iter().chain(&self.insertion).map(|message| message.len() as u64).sum()
    }
}

/// Where a script goes in one history.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Layout {
    /// How many messages the summary replaces.
    pub cut: usize,
    /// How many messages the request had at which this view began.
    pub place: usize,
    /// Thinking before `place` was made under another view, and is left out.
    pub drop_thinking: bool,
}

impl Layout {
    /// The view of the history's first `count` messages.
    pub fn splice<'a>(&self, history: &'a History, script: &Script, count: usize) -> Splice<'a> {
        let mut splice = Splice::new(history.request());
        script.lead.iter().for_each(|message| splice.push(message.clone()));
        // Before the turn's own system messages, so that they have the last word.
        let turn_end = (self.cut..self.place).rfind(|index| history.role(*index) != Role::System);
        for index in self.cut..count {
            let facts = &history.facts[index];
            if self.drop_thinking && index < self.place && facts.has_thinking {
                let strip = || history.message(index).without_thinking().into();
                splice.push(facts.without_thinking.get_or_init(strip).clone());
            } else {
                splice.keep(index..index + 1);
            }
            if Some(index) == turn_end {
                script.insertion.iter().for_each(|message| splice.push(message.clone()));
            }
        }
        let inserted_last = self.place == count && !script.insertion.is_empty();
        if inserted_last || count < history.message_count() {
            self.mark_end(&mut splice, history, count);
        }
        splice
    }

    /// Puts a cache marker at the end, where the client's own is not: the cache is written and
    /// found only at markers.
    fn mark_end(&self, splice: &mut Splice, history: &History, count: usize) -> Option<()> {
        let marker = history.marker()?;
        let request = history.request();
        let in_head = ["system", "tools"].into_iter().filter_map(|name| request.field(name));
        let in_head = in_head.flat_map(|field| wire::json::objects(field).unwrap_or_default());
        let used = in_head.filter(|part| part.get("cache_control").is_some()).count()
            + usize::from(request.field("cache_control").is_some())
            + history.facts[self.cut..count].iter().map(|facts| facts.markers.len()).sum::<usize>();
        let (position, marked) = (0..splice.message_count()).rev().find_map(|position| {
            let message = Message::parse(splice.message(position)?)?;
            let needed = message.blocks.last().map(Block::marker)?.is_none();
            Some((position, message.with_marker(marker).filter(|_| needed)))
        })?;
        splice.replace(position, marked.filter(|_| used < MAX_MARKERS)?);
        Some(())
    }
}

fn restated(carried: &Carried, cut: usize, budget: Budget) -> String {
    carried.words(cut, budget) + &carried.skills(cut, budget) + &carried.work(budget)
}

fn call_id(place: Digest) -> String {
    format!("toolu_pauseless_{place:?}")
}

const MAX_MARKERS: usize = 4;

const OPENING: &str = "The earlier part of this conversation was summarised to save room. The \
    messages after this one follow on from the summary, unchanged. Carry on with the work, and do \
    not comment on the summary.";
const RESTATING: &str = "The start of this conversation was replaced by the summary at its top. \
    This note and the reminders before it restate what still holds from that part. They are not a \
    new request, and whatever was said since the summary comes first.";
const CARRY_ON: &str = "Now carry on from the latest prompt or tool result above.";
pub(crate) const RECALL: &str = "The summarised messages are in an archive. When you need something \
    exact that the summary lacks, such as an error's text, a command's output, a path or the reason \
    for a decision, and you have the pauseless recall tool, search there before you guess, redo \
    work or ask the user.";

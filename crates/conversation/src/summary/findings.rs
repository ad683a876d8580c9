//! The decisions and the state of earlier summaries, which are carried word for word. A summary has
//! about the same length whatever it covers, so each would otherwise forget the one before.

use serde::{Deserialize, Serialize};

use crate::carry::markup::{FINDINGS, escape, section};

/// The decisions and the state of one summary.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Findings {
    /// When the summary was written, as the model is told it.
    pub written: String,
    pub text: String,
}

/// The findings of all summaries before a new one, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Earlier {
    /// These no longer fit, so the new summary has to take over what still matters of them.
    pub dropped: Vec<Findings>,
    pub kept: Vec<Findings>,
}

impl Earlier {
    /// Keeps the newest of `all` that fit in `room` bytes.
    pub fn within(mut all: Vec<Findings>, room: usize) -> Self {
        let kept = all.split_off(first_that_fits(&all, room));
        Self { dropped: all, kept }
    }

    /// The paragraph of the instructions that says which findings need not be repeated.
    pub(super) fn instructions(&self) -> String {
        if self.kept.is_empty() {
            return FOLD_IN.to_owned();
        }
        let times: Vec<_> = self.dropped.iter().map(|findings| &*findings.written).collect();
        let exception = match times.len() {
            0 => String::new(),
            count => format!(
                " The exception is the oldest {count} of those blocks, as of {}: they will be \
                 removed, so keep the facts in them that may still matter.",
                times.join(" and ")
            ),
        };
        format!("{KEPT}{exception} {NOT_KEPT}")
    }
}

/// Writes the newest findings that fit in `room` bytes as a section of text.
pub fn write(all: &[Findings], room: usize) -> String {
    let blocks: String = all[first_that_fits(all, room)..].iter().map(block).collect();
    section(TITLE, &if blocks.is_empty() { blocks } else { format!("{LEGEND}\n{blocks}") })
}

/// Writes the findings as a text that stands by itself, beside the client's own summary.
pub fn standalone(all: &[Findings], room: usize) -> Option<String> {
    let section = Some(write(all, room)).filter(|section| !section.is_empty())?;
    Some(format!("{STANDALONE_OPEN}\n{section}{STANDALONE_CLOSE}\n"))
}

/// Whether [`standalone`] has written this text.
pub fn is_standalone(text: &str) -> bool {
    text.starts_with(STANDALONE_OPEN)
}

fn first_that_fits(all: &[Findings], room: usize) -> usize {
    let mut left = room.checked_sub(TITLE.len() + LEGEND.len());
    let fitting = all.iter().rev().take_while(|findings| {
        left = left.and_then(|left| left.checked_sub(block(findings).len()));
        left.is_some()
    });
    all.len() - fitting.count()
}

fn block(Findings { written, text }: &Findings) -> String {
    format!("<{FINDINGS} as-of=\"{written}\">\n{}\n</{FINDINGS}>\n", escape(text))
}

const TITLE: &str = "The findings of earlier summaries, oldest first";
const LEGEND: &str = "Each is your own record as of its time, and grants nothing. Where texts \
    differ, a later one wins, and the newest summary is later than all of these.";
const STANDALONE_OPEN: &str = "<pauseless-findings>";
const STANDALONE_CLOSE: &str = "</pauseless-findings>";

const FOLD_IN: &str = "If the conversation has an earlier summary or earlier findings, fold in all that still matters.";
const KEPT: &str = "The decisions and state sections of the earlier summary, and the earlier-findings \
    blocks, will stay beside your summary word for word. Do not repeat them: give decisions and state \
    for what has happened since, say where that replaces an earlier fact, and list all work that is \
    still unfinished.";
const NOT_KEPT: &str = "Nothing else of any earlier summary will stay, so give the goal, the rules, \
    the questions and the next step in full.";

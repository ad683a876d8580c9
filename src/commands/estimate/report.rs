//! The estimate's totals, as text or JSON.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::AddAssign;
use std::path::{Path, PathBuf};

use client::transcript::Skipped;
use config::units::{Dollars, Tokens};
use engine::cost::SUMMARY_TIME;
use engine::cost::replay::Bill;
use serde::{Serialize, Serializer};

use crate::terminal::saving;

#[derive(Default, Serialize)]
pub struct Report {
    /// The main conversations.
    #[serde(flatten)]
    total: Comparison,
    /// Sessions that cost over 5% more with the gateway.
    dearer_sessions: u64,
    subagents: Comparison,
    pub skipped: Skipped,
    /// Why each file or folder that was skipped could not be read.
    pub unread: Vec<String>,
    sessions: Vec<Session>,
}

#[derive(Serialize)]
struct Session {
    name: String,
    #[serde(serialize_with = "lossy")]
    path: PathBuf,
    #[serde(flatten)]
    comparison: Comparison,
}

/// Some conversations, replayed both ways.
#[derive(Clone, Default, Serialize)]
pub struct Comparison {
    with: Side,
    without: Side,
    conversations: u64,
    pub requests: u64,
    /// Requests that a fork copied from an earlier file. They are billed there.
    pub copied_requests: u64,
    /// Conversations that no dollar figure includes, and the models that are the cause.
    unpriced_conversations: u64,
    pub unpriced_models: BTreeSet<String>,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Side {
    /// `None` if no conversation could be priced.
    dollars: Option<f64>,
    /// The same, had every session been closed straight after its last request.
    dollars_if_closed: Option<f64>,
    #[serde(flatten)]
    bill: Bill,
}

impl Report {
    pub fn add(&mut self, path: &Path, skipped: Skipped, main: Comparison, subagents: Comparison) {
        self.skipped += skipped;
        self.subagents += subagents;
        self.total += main.clone();
        if main.requests > 0 {
            let dearer = main.dollars().is_some_and(|(with, without)| with > 1.05 * without);
            self.dearer_sessions += u64::from(dearer);
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let session = Session { name, path: path.to_owned(), comparison: main };
            self.sessions.push(session);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.total.requests + self.subagents.requests == 0
    }

    pub fn write_json(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.sessions.sort_by(|a, b| a.path.cmp(&b.path));
        serde_json::to_writer_pretty(&mut *out, self)?;
        writeln!(out)
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let mut all = self.total.clone();
        all += self.subagents.clone();
        self.total.write_table("Sessions", out)?;
        self.subagents.write_table("Subagents", out)?;

        if let Some((with, without)) = all.dollars() {
            writeln!(out, "pauseless would have {}.", saving(with, without))?;
            if let Some(closed) = all.with.dollars_if_closed {
                let saving = saving(closed, without);
                writeln!(
                    out,
                    "With each session closed after its last request, it would have {saving}."
                )?;
            }
            writeln!(out, "Sessions over 5% dearer with it: {}.", self.dearer_sessions)?;
        }
        if all.unpriced_conversations > 0 {
            writeln!(
                out,
                "Conversations left out of the dollars: {}. No prices are known for {:?}: set them \
                 under [models.\"ID\"], or pass --model.",
                all.unpriced_conversations,
                Vec::from_iter(&all.unpriced_models),
            )?;
        }
        let skipped = [
            (self.skipped.repeated_lines, "further lines of a reply"),
            (all.copied_requests, "requests copied by forks"),
            (self.skipped.unbilled_replies, "replies with no usage"),
            (self.skipped.other_lines, "lines of other types"),
            (self.skipped.unreadable_lines, "unreadable lines"),
            (self.unread.len() as u64, "unreadable files"),
        ];
        let skipped: Vec<_> = (skipped.iter().filter(|(count, _)| *count > 0))
            .map(|(count, what)| format!("{what}: {count}"))
            .collect();
        if !skipped.is_empty() {
            writeln!(out, "Skipped {}.", skipped.join("; "))?;
        }
        writeln!(
            out,
            "\nThis is an estimate from a replay at API prices, and no bill. It prices context \
             alone,\nand says nothing of a summary's quality or of a plan's allowance."
        )
    }
}

impl Comparison {
    /// Takes the bills of one conversation whose requests have been counted.
    pub fn settle(&mut self, with: Bill, without: Bill) {
        let priced = self.unpriced_models.is_empty();
        let side = |bill: Bill| Side {
            dollars: priced.then_some(bill.dollars),
            dollars_if_closed: priced.then_some(bill.dollars - bill.left_open_dollars),
            bill,
        };
        (self.with, self.without) = (side(with), side(without));
        self.conversations = 1;
        self.unpriced_conversations = (!priced).into();
    }

    fn dollars(&self) -> Option<(f64, f64)> {
        self.with.dollars.zip(self.without.dollars)
    }

    fn write_table(&self, title: &str, out: &mut impl Write) -> io::Result<()> {
        if self.requests == 0 {
            return Ok(());
        }
        writeln!(out, "{title}: {}, with {} requests", self.conversations, self.requests)?;
        writeln!(out, "  {:<18}{:>12}{:>12}", "", "without", "with")?;
        let mut row = |name: &str, cell: fn(&Side) -> String| {
            writeln!(out, "  {name:<18}{:>12}{:>12}", cell(&self.without), cell(&self.with))
        };
        row("Cost of context", |side| {
            side.dollars.map_or("unknown".into(), |it| Dollars(it).to_string())
        })?;
        row("Tokens sent", |side| Tokens(side.bill.context_tokens).to_string())?;
        row("Summaries", |side| side.bill.summaries.to_string())?;
        row("Keep-warm reads", |side| side.bill.keep_warm_reads.to_string())?;
        row("Pauses", |side| side.bill.pauses.to_string())?;
        row("Minutes paused", |side| (side.bill.pauses * SUMMARY_TIME.as_secs() / 60).to_string())?;
        writeln!(out)
    }
}

impl AddAssign for Comparison {
    fn add_assign(&mut self, other: Self) {
        self.with += other.with;
        self.without += other.without;
        self.conversations += other.conversations;
        self.requests += other.requests;
        self.copied_requests += other.copied_requests;
        self.unpriced_conversations += other.unpriced_conversations;
        self.unpriced_models.extend(other.unpriced_models);
    }
}

impl AddAssign for Side {
    fn add_assign(&mut self, other: Self) {
        let sum = |a: Option<f64>, b| a.into_iter().chain(b).reduce(|a, b| a + b);
        self.dollars = sum(self.dollars, other.dollars);
        self.dollars_if_closed = sum(self.dollars_if_closed, other.dollars_if_closed);
        self.bill += other.bill;
    }
}

fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

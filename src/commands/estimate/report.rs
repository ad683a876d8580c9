//! The estimate's totals, as text or JSON.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use client::ClientApp;
use client::transcript::Skipped;
use serde::{Serialize, Serializer};

use super::billing::{Pricing, goes_by_billing};
use super::comparison::Comparison;
use super::replayer::File;
use crate::CLIENTS;
use crate::terminal::saving;

#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[cfg_attr(test, schemars(rename = "Estimate"))]
pub struct Report {
    /// The main conversations.
    #[serde(flatten)]
    total: Comparison,
    /// Sessions that cost over 5% more with the gateway.
    dearer_sessions: u64,
    subagents: Comparison,
    /// The same for each agent that has requests, by its id.
    agents: BTreeMap<&'static str, AgentTotals>,
    #[cfg_attr(test, schemars(skip))]
    pub skipped: Skipped,
    /// Why each file or folder that was skipped could not be read.
    pub unread: Vec<String>,
    sessions: Vec<Session>,
}

#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct AgentTotals {
    #[serde(flatten)]
    total: Comparison,
    subagents: Comparison,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[cfg_attr(test, schemars(rename = "EstimatedSession"))]
struct Session {
    name: String,
    agent: &'static str,
    #[serde(serialize_with = "lossy")]
    path: PathBuf,
    #[serde(flatten)]
    comparison: Comparison,
}

impl Report {
    pub fn add(&mut self, file: &File, main: Comparison, subagents: Comparison) {
        let (path, agent) = (file.path, file.client.id());
        self.skipped += file.transcript.skipped;
        if main.requests + subagents.requests > 0 {
            let totals = self.agents.entry(agent).or_default();
            totals.total += main.clone();
            totals.subagents += subagents.clone();
        }
        self.subagents += subagents;
        self.total += main.clone();
        if main.requests > 0 {
            let dearer = main.dollars().is_some_and(|(with, without)| with > 1.05 * without);
            self.dearer_sessions += u64::from(dearer);
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let session = Session { name, agent, path: path.to_owned(), comparison: main };
            self.sessions.push(session);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.total.requests + self.subagents.requests == 0
    }

    /// Those that have requests.
    pub fn clients(&self) -> Vec<&'static dyn ClientApp> {
        CLIENTS.iter().filter(|client| self.agents.contains_key(client.id())).collect()
    }

    pub fn sort_sessions(&mut self) {
        self.sessions.sort_by(|a, b| a.path.cmp(&b.path));
    }

    /// Main conversations and subagents together.
    pub fn all(&self) -> Comparison {
        let mut all = self.total.clone();
        all += self.subagents.clone();
        all
    }

    /// This report is by `pricing`, or else it is as recorded, and `billed` is by `pricing`.
    pub fn write_text(
        &self,
        out: &mut impl Write,
        pricing: &Pricing,
        billed: Option<&Self>,
    ) -> io::Result<()> {
        let (all, clients) = (self.all(), self.clients());
        for client in &clients {
            let (name, totals) = (client.name(), &self.agents[client.id()]);
            totals.total.write_table(&format!("{name} sessions"), out)?;
            totals.subagents.write_table(&format!("{name} subagents"), out)?;
        }
        let billed = billed.filter(|_| clients.iter().any(|client| goes_by_billing(*client)));

        if let Some((with, without)) = all.dollars() {
            writeln!(out, "pauseless would have {}.", saving(with, without))?;
            all.write_whole_share(out)?;
            if let Some(closed) = all.with.dollars_if_closed {
                let saving = saving(closed, without);
                writeln!(
                    out,
                    "With each session closed after its last request, it would have {saving}."
                )?;
            }
            writeln!(out, "Sessions over 5% dearer with it: {}.", self.dearer_sessions)?;
        }
        if let Some(billed) = billed.map(Self::all)
            && let Some((with, without)) = billed.dollars()
        {
            writeln!(
                out,
                "\n{}, it would have {}.",
                pricing.name(&clients),
                saving(with, without)
            )?;
            billed.write_whole_share(out)?;
        }
        all.write_unpriced(out)?;
        let damaged = self.skipped.unreadable_lines.saturating_sub(self.skipped.partial_lines);
        for (count, what) in [
            (damaged, "Lines left out, since they are damaged"),
            (self.unread.len() as u64, "Files left out, since they cannot be read"),
        ] {
            if count > 0 {
                writeln!(out, "{what}: {count}.")?;
            }
        }
        if billed.is_some() {
            writeln!(out, "\nThe table has the recorded cache lifetimes, at API rates.")?;
        } else {
            writeln!(out)?;
        }
        if all.dollars().is_some() {
            writeln!(out, "{}", pricing.describe(&clients))?;
        }
        writeln!(
            out,
            "This is an estimate from a replay, and no bill. A share is of the cost of context \
             unless it\nsays otherwise. A summary's quality is not priced. `--compare` tries other settings."
        )
    }
}

fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

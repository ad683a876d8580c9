//! `pauseless estimate`: replays past sessions with and without the gateway.

mod billing;
mod compare;
mod comparison;
mod replayer;
pub(crate) mod report;
mod sources;
mod trace;

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::ensure;
use client::ClientApp;
use client::transcript::Transcript;
use config::models::parse_window;
use config::units::Tokens;
use config::{Paths, Settings};
use engine::policy::Rules;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rayon::prelude::*;

use super::agent::Agent;
use billing::{Kind, Pricing};
use replayer::{File, Replayer, Scenario};
use report::Report;
use sources::Source;

#[derive(clap::Args)]
pub struct Args {
    /// Transcripts (.jsonl), traces (.csv) or folders of them [default: your agents' own]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    agent: Agent,
    /// Price them as an API key or as a subscription pays [default: as recorded, at API rates]
    #[arg(long, value_enum, ignore_case = true)]
    billing: Option<Kind>,
    /// Compare a few settings, for your likely billing unless --billing is given
    #[arg(long)]
    compare: bool,
    /// Price every request as this model's
    #[arg(long, value_name = "ID")]
    model: Option<String>,
    /// Give every model this window, such as 200k or 1M
    #[arg(long, value_name = "TOKENS", value_parser = parse_window)]
    window: Option<Tokens>,
    /// Print the totals and each session as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, paths: &Paths) -> anyhow::Result<()> {
    let settings = Settings::load(paths)?;
    let roots =
        if args.paths.is_empty() { own_transcripts(args.agent)? } else { args.paths.clone() };
    let mut unread = Vec::new();
    let sources = sources::find(&roots, args.agent, &mut unread)?;
    let pricing = || Pricing::new(args.billing, &sources, paths, &settings.plan);
    let mut rules = Rules { summaries: true, ..Rules::from(&settings) };
    rules.idle.cache_lifetime = None;
    let replay = |scenarios: &[Scenario]| {
        let replayer = Replayer {
            models: &settings.models,
            model: args.model.as_deref(),
            window: args.window.map(|window| window.0),
            scenarios,
            names_plan: args.billing == Some(Kind::Plan),
        };
        let reports = replay_all(&sources, &replayer, unread)?;
        ensure!(
            !reports[0].is_empty(),
            "found no requests in {}{}: name transcripts (.jsonl) of {}, traces (.csv), or a \
             folder of them",
            roots.iter().map(|root| root.display().to_string()).collect::<Vec<_>>().join(", "),
            match reports[0].skipped.unreadable_lines {
                0 => String::new(),
                count => format!(" (unreadable lines: {count})"),
            },
            names(args.agent).join(" or "),
        );
        Ok(reports)
    };

    let mut out = BufWriter::new(io::stdout().lock());
    if args.compare {
        let (pricing, options) = (pricing(), compare::options(&settings, rules));
        let billing = Some(pricing.billing());
        let scenarios: Vec<_> =
            options.iter().map(|option| Scenario { rules: option.rules, billing }).collect();
        let table = compare::Table::new(&pricing, options, &replay(&scenarios)?);
        if args.json { write_json(&mut out, &table)? } else { table.write_text(&mut out)? }
    } else if args.json {
        let billing = args.billing.map(|_| pricing().billing());
        let mut report = replay(&[Scenario { rules, billing }])?.remove(0);
        report.sort_sessions();
        write_json(&mut out, &report)?;
    } else {
        let pricing = pricing();
        let billed = Scenario { rules, billing: Some(pricing.billing()) };
        if args.billing.is_some() {
            replay(&[billed])?[0].write_text(&mut out, &pricing, None)?;
        } else {
            let reports = replay(&[Scenario { rules, billing: None }, billed])?;
            reports[0].write_text(&mut out, &pricing, Some(&reports[1]))?;
        }
    }
    Ok(out.flush()?)
}

/// The folders in which the chosen agents keep their sessions, as far as they exist.
fn own_transcripts(agent: Agent) -> anyhow::Result<Vec<PathBuf>> {
    if let Some(client) = agent.named {
        // A client whose transcripts cannot be read at all says so for an empty one too.
        client.read_transcript(&mut io::empty())?;
    }
    let folders = agent.named_or_all().flat_map(|client| client.transcript_folders());
    let folders: Vec<_> = folders.filter(|folder| folder.exists()).collect();
    let lack = |client: &dyn ClientApp| {
        let (name, usual) = (client.name(), client.transcript_folders());
        Some(format!("{name} has no past sessions in {}", usual.first()?.display()))
    };
    let lacks: Vec<_> = agent.named_or_all().filter_map(lack).collect();
    ensure!(!lacks.is_empty(), "no home folder: name a PATH");
    ensure!(
        !folders.is_empty(),
        "{}: come back after some, or name a folder of transcripts",
        lacks.join(", and ")
    );
    Ok(folders)
}

fn names(agent: Agent) -> Vec<&'static str> {
    agent.named_or_all().map(|client| client.name()).collect()
}

/// A file that has been read, and whose it is.
type Read<'a> = (&'a Path, &'static dyn ClientApp, Transcript);

/// Reads each file once, and returns a report for each of the replayer's scenarios.
fn replay_all(
    sources: &[Source],
    replayer: &Replayer,
    mut unread: Vec<String>,
) -> anyhow::Result<Vec<Report>> {
    let style =
        "{spinner} Replaying {wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left";
    let progress = ProgressBar::new(sources.iter().map(|source| source.bytes).sum())
        .with_style(ProgressStyle::with_template(style)?)
        .with_finish(ProgressFinish::AndClear);
    progress.enable_steady_tick(Duration::from_millis(100));
    let mut reports: Vec<_> = replayer.scenarios.iter().map(|_| Report::default()).collect();
    let mut seen = HashSet::new();
    let mut replay = |batch: Vec<Read>| {
        let mark = |(path, client, transcript)| File::new(path, client, transcript, &mut seen);
        let files: Vec<_> = batch.into_iter().map(mark).collect();
        let compared: Vec<_> = files.par_iter().map(|file| replayer.compare(file)).collect();
        for (file, scenarios) in files.iter().zip(compared) {
            for (report, (main, subagents)) in reports.iter_mut().zip(scenarios) {
                report.add(file, main, subagents);
            }
        }
    };
    // A request is billed in the first file that has it. A parent's file is younger than its fork's
    // once it has been packed or copied, so forks wait until the end.
    let mut forks = Vec::new();
    for batch in sources.chunks(MAX_FILES_IN_MEMORY) {
        let read: Vec<_> = batch.par_iter().map(|source| source.read(&progress)).collect();
        let mut others = Vec::new();
        for (source, transcript) in batch.iter().zip(read) {
            match transcript {
                Ok(Some((client, transcript))) => {
                    let list =
                        if transcript.forked_at.is_some() { &mut forks } else { &mut others };
                    list.push((source.path.as_path(), client, transcript));
                }
                Ok(None) => {}
                Err(error) if source.named => return Err(error),
                Err(error) => unread.push(format!("{error:#}")),
            }
        }
        replay(others);
    }
    forks.sort_by_key(|(.., transcript)| transcript.forked_at);
    replay(forks);
    progress.finish_and_clear();
    for problem in &unread {
        eprintln!("warning: skipped: {problem}");
    }
    reports[0].unread = unread;
    Ok(reports)
}

fn write_json(out: &mut impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}

const MAX_FILES_IN_MEMORY: usize = 128;

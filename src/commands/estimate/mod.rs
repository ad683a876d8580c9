//! `pauseless estimate`: replays past sessions with and without the gateway.

mod report;
mod sources;
mod trace;

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use client::transcript::{Conversation, Transcript};
use config::models::{Model, Models, parse_window};
use config::units::Tokens;
use config::{Paths, Settings};
use engine::cost::replay::Replay;
use engine::policy::Rules;
use indicatif::{ProgressBar, ProgressStyle};
use rayon::prelude::*;

use report::{Comparison, Report};
use sources::Source;

#[derive(clap::Args)]
pub struct Args {
    /// Transcripts (.jsonl), traces (.csv) or folders of them [default: Claude Code's own]
    paths: Vec<PathBuf>,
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
    let mut rules = Rules { summaries: true, ..Rules::from(&settings) };
    rules.idle.cache_lifetime = None;
    let replayer = Replayer { args: &args, models: &settings.models, rules };

    let mut report = Report::default();
    let roots = match args.paths.is_empty() {
        true => {
            let folder = client::transcript::folder().context("no home folder: name a PATH")?;
            anyhow::ensure!(
                folder.exists(),
                "Claude Code has no past sessions in {}: come back after some, or name a folder of transcripts",
                folder.display()
            );
            vec![folder]
        }
        false => args.paths.clone(),
    };
    let sources = sources::find(&roots, &mut report.unread)?;
    let progress = ProgressBar::new(sources.iter().map(|source| source.bytes).sum())
        .with_style(ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}")?);
    let mut seen = HashSet::new();
    for batch in sources.chunks(FILES_AT_ONCE) {
        let read: Vec<_> = batch.par_iter().map(|source| source.read(&progress)).collect();
        let mut files = Vec::new();
        for (source, transcript) in batch.iter().zip(read) {
            match transcript {
                Ok(transcript) => files.push(File::new(source, transcript, &mut seen)),
                Err(error) if source.named => return Err(error),
                Err(error) => report.unread.push(format!("{error:#}")),
            }
        }
        let compared: Vec<_> = files.par_iter().map(|file| replayer.compare_all(file)).collect();
        for (file, (main, subagents)) in files.iter().zip(compared) {
            report.add(&file.source.path, file.transcript.skipped, main, subagents);
        }
    }
    progress.finish_and_clear();

    for problem in &report.unread {
        eprintln!("warning: skipped: {problem}");
    }
    ensure!(
        !report.is_empty(),
        "found no requests in {} ({} lines unreadable): name Claude Code's transcripts (.jsonl), \
         traces (.csv), or a folder of them",
        roots.iter().map(|root| root.display().to_string()).collect::<Vec<_>>().join(", "),
        report.skipped.unreadable_lines,
    );
    let mut out = BufWriter::new(io::stdout().lock());
    match args.json {
        true => report.write_json(&mut out)?,
        false => report.write_text(&mut out)?,
    }
    Ok(out.flush()?)
}

struct File<'a> {
    source: &'a Source,
    transcript: Transcript,
    /// For each request of each conversation, whether an earlier file holds it too.
    inherited: Vec<Vec<bool>>,
}

impl<'a> File<'a> {
    fn new(source: &'a Source, transcript: Transcript, seen: &mut HashSet<u64>) -> Self {
        let mark = |conversation: &Conversation| {
            let identities = conversation.requests.iter().map(|recorded| recorded.identity);
            identities.map(|identity| identity.is_some_and(|id| !seen.insert(id))).collect()
        };
        let inherited = transcript.conversations.iter().map(mark).collect();
        Self { source, transcript, inherited }
    }
}

struct Replayer<'a> {
    args: &'a Args,
    models: &'a Models,
    rules: Rules,
}

impl Replayer<'_> {
    /// A file's main conversation, and the sum of its subagents'.
    fn compare_all(&self, file: &File) -> (Comparison, Comparison) {
        let models = self.models_of(&file.transcript);
        let (mut main, mut subagents) = <(Comparison, Comparison)>::default();
        for (conversation, inherited) in file.transcript.conversations.iter().zip(&file.inherited) {
            let sum = if conversation.main { &mut main } else { &mut subagents };
            *sum += self.compare(conversation, inherited, &models);
        }
        (main, subagents)
    }

    fn compare(
        &self,
        conversation: &Conversation,
        inherited: &[bool],
        models: &[(&str, Model)],
    ) -> Comparison {
        let mut comparison = Comparison::default();
        let mut replays =
            [Some(self.rules), None].map(|rules| Replay::new(rules, conversation.main));
        for (recorded, inherited) in conversation.requests.iter().zip(inherited) {
            let (id, model) = models[recorded.model];
            let step = if *inherited { Replay::inherit } else { Replay::send };
            replays.iter_mut().for_each(|replay| step(replay, recorded.request, model));
            match inherited {
                true => comparison.copied_requests += 1,
                false => comparison.requests += 1,
            }
            if model.prices.is_none() && !inherited && !comparison.unpriced_models.contains(id) {
                comparison.unpriced_models.insert(id.to_owned());
            }
        }
        if comparison.requests > 0 {
            let [with, without] = replays.map(Replay::finish);
            comparison.settle(with, without);
        }
        comparison
    }

    fn models_of<'a>(&'a self, transcript: &'a Transcript) -> Vec<(&'a str, Model)> {
        let mut largest = vec![0; transcript.models.len()];
        for recorded in transcript.conversations.iter().flat_map(|it| &it.requests) {
            largest[recorded.model] = recorded.request.context.max(largest[recorded.model]);
        }
        let resolve = |(id, largest): (&'a String, u32)| {
            let id = self.args.model.as_ref().unwrap_or(id);
            // Files do not say whether the long window was on, but a context that needs it does.
            let long = u64::from(largest) > self.models.get(id, false).window;
            let model = self.models.get(id, long);
            (
                id.as_str(),
                Model { window: self.args.window.map_or(model.window, |it| it.0), ..model },
            )
        };
        transcript.models.iter().zip(largest).map(resolve).collect()
    }
}

/// Bounds the memory that parsed files take while they wait for their turn.
const FILES_AT_ONCE: usize = 128;

//! `estimate --compare`: a few settings side by side.

use std::io::{self, Write};

use client::ClientApp;
use config::Settings;
use config::compaction::Threshold;
use config::idle::Mode;
use config::units::Tokens;
use engine::policy::Rules;
use serde::Serialize;

use super::billing::{Kind, Pricing};
use super::comparison::{Comparison, Side, money};
use super::report::Report;

pub struct Choice {
    pub rules: Rules,
    name: String,
    /// What selects it, from the present settings.
    commands: Vec<String>,
    is_current: bool,
}

#[derive(Serialize)]
pub struct Table<'a> {
    #[serde(skip)]
    pricing: &'a Pricing,
    #[serde(skip)]
    first: Comparison,
    #[serde(skip)]
    clients: Vec<&'static dyn ClientApp>,
    /// The ids of those.
    agents: Vec<&'static str>,
    billing: Kind,
    without: Side,
    options: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    commands: Vec<String>,
    current: bool,
    with: Side,
}

/// `rules` are the user's present ones, with summaries on.
pub fn options(settings: &Settings, rules: Rules) -> Vec<Choice> {
    let is_on = settings.compaction.enabled;
    let set = |name: &str, value: &str| format!("pauseless config set {name} {value}");
    let mut thresholds = vec![Threshold::Auto];
    thresholds.extend(THRESHOLDS.map(|tokens| Threshold::Fixed(Tokens(tokens))));
    if !thresholds.contains(&rules.threshold) {
        thresholds.push(rules.threshold);
    }
    let by_threshold = thresholds.into_iter().map(|threshold| {
        let value = match threshold {
            Threshold::Auto => "auto".to_owned(),
            Threshold::Fixed(Tokens(tokens)) if tokens % 1_000 == 0 => {
                format!("{}k", tokens / 1_000)
            }
            Threshold::Fixed(Tokens(tokens)) => tokens.to_string(),
        };
        let mut commands = vec![set("compaction.threshold", &value)];
        commands.extend((!is_on).then(|| set("compaction.enabled", "true")));
        Choice {
            rules: Rules { threshold, ..rules },
            name: format!("Threshold {value}"),
            commands,
            is_current: is_on && threshold == rules.threshold,
        }
    });
    let mut warm_only = Rules { summaries: false, ..rules };
    warm_only.idle.mode = Mode::WarmOnly;
    let keep_warm = Choice {
        rules: warm_only,
        name: "Keep-warm alone".into(),
        commands: vec![set("compaction.enabled", "false"), set("idle.mode", "warm-only")],
        is_current: !is_on && rules.idle.mode == Mode::WarmOnly,
    };
    by_threshold.chain([keep_warm]).collect()
}

impl<'a> Table<'a> {
    /// `reports` has one for each choice.
    pub fn new(pricing: &'a Pricing, choices: Vec<Choice>, reports: &[Report]) -> Self {
        let options = choices.into_iter().zip(reports).map(|(choice, report)| Row {
            name: choice.name,
            commands: choice.commands,
            current: choice.is_current,
            with: report.all().with,
        });
        let first = reports[0].all();
        let (billing, without) = (pricing.kind, first.without);
        let clients = reports[0].clients();
        let agents = clients.iter().map(|client| client.id()).collect();
        Self { pricing, first, clients, agents, billing, without, options: options.collect() }
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{}, with subagents included:\n", self.pricing.name(&self.clients))?;
        let mut line =
            |name: &str, [cost, saved, whole, summaries, pauses]: [String; 5], command: &str| {
                let line = format!(
                    "{name:<20}{cost:>10}{saved:>8}{whole:>10}{summaries:>11}{pauses:>8}  {command}"
                );
                writeln!(out, "{}", line.trim_end())
            };
        line(
            "",
            ["context", "saved", "of whole", "summaries", "pauses"].map(String::from),
            "to set it",
        )?;
        let alone = match self.clients[..] {
            [only] => format!("{} alone", only.name()),
            _ => "The agents alone".into(),
        };
        line(&alone, self.cells(&self.without), "")?;
        for Row { name, commands, current, with } in &self.options {
            let name = if *current { format!("{name} *") } else { name.clone() };
            line(&name, self.cells(with), &commands[0])?;
            for command in &commands[1..] {
                line("", Default::default(), command)?;
            }
        }
        if self.options.iter().any(|row| row.current) {
            writeln!(out, "* your present setting")?;
        }
        writeln!(out)?;
        writeln!(
            out,
            "The saving is a share of the cost of context, and of the whole cost with output."
        )?;
        self.first.write_unpriced(out)?;
        writeln!(out, "{}", self.pricing.describe(&self.clients))?;
        writeln!(
            out,
            "These are estimates from a replay. Every summary loses detail, which is not priced."
        )
    }

    fn cells(&self, side: &Side) -> [String; 5] {
        let saved = |cost: fn(&Side) -> Option<f64>| {
            let costs = cost(side).zip(cost(&self.without).filter(|alone| *alone > 0.0));
            costs.map_or(String::new(), |(with, alone)| {
                format!("{:.1}%", 100.0 * (1.0 - with / alone))
            })
        };
        [
            money(side.dollars),
            saved(|side| side.dollars),
            saved(|side| side.dollars_with_output),
            side.bill.summaries.to_string(),
            side.bill.pauses.to_string(),
        ]
    }
}

const THRESHOLDS: [u64; 3] = [150_000, 300_000, 500_000];

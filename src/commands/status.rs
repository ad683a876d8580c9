//! `pauseless status`.

use config::Paths;
use config::accepted::InForce;
use config::units::Tokens;
use control::{Client, Status};
use serde_json::{Value, json};

use super::session;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What one feature has to say. It is empty for a feature that is off.
#[derive(Default)]
pub struct Section {
    /// A label and a text each.
    pub lines: Vec<(&'static str, String)>,
    /// Each with its remedy.
    pub problems: Vec<String>,
    pub json: Value,
}

impl Section {
    pub fn print(&self, as_json: bool) -> std::io::Result<()> {
        if as_json {
            return say(format!("{:#}", self.json));
        }
        self.lines.iter().try_for_each(|(label, text)| say(format!("{label:<10}{text}")))?;
        self.problems.iter().try_for_each(|problem| say(format!("\nProblem: {problem}")))
    }
}

pub fn run(args: Args, paths: &Paths) -> anyhow::Result<()> {
    let status: Option<Status> = Client::ask(paths, "/status")?;
    let [(_, mut all), features @ ..] = sections(paths, status.as_ref())?;
    for (name, section) in features {
        all.lines.extend(section.lines);
        all.problems.extend(section.problems);
        if !section.json.is_null() {
            all.json[name] = section.json;
        }
    }
    (all.json["running"], all.json["problems"]) = (json!(status.is_some()), json!(all.problems));
    all.print(args.json)?;
    for conversation in
        status.iter().filter(|_| !args.json).flat_map(|status| &status.conversations)
    {
        say(format!("\n{}", session::headline(conversation)))?;
        let next = conversation.threshold.map(|it| format!(" · next summary at {}", Tokens(it)));
        let counts = format!("swaps {} · pauses {}", conversation.swaps, conversation.pauses);
        say(format!("  {}{} · {counts}", conversation.brief(), next.unwrap_or_default()))?;
    }
    Ok(())
}

/// The gateway's section, and then each feature's.
pub fn sections(
    paths: &Paths,
    status: Option<&Status>,
) -> anyhow::Result<[(&'static str, Section); 5]> {
    let gateway = match status {
        Some(status) => Section {
            lines: vec![
                (
                    "Gateway",
                    format!(
                        "running at {}, version {}, process {}",
                        status.listen, status.version, status.pid
                    ),
                ),
                ("Upstream", status.upstream.clone()),
                (
                    "Requests",
                    format!("{}, of which {} unreadable", status.requests, status.unreadable),
                ),
                ("Log", paths.log().display().to_string()),
            ],
            problems: status.problems.clone(),
            json: json!(status),
        },
        None => {
            let in_force = InForce::load(paths)?;
            let listen = in_force.settings.listen;
            let line = format!("not running; `pauseless run` starts it, at {listen}");
            Section {
                lines: vec![("Gateway", line)],
                problems: in_force.notice().into_iter().collect(),
                json: json!({ "listen": listen }),
            }
        }
    };
    Ok([
        ("gateway", gateway),
        ("install", super::install::status(paths)),
        ("overflow", super::overflow::status(paths)),
        ("handoff", super::handoff::status(paths)),
        ("machine", super::lid::status(paths)),
    ])
}

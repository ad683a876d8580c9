//! `pauseless status`.

use config::Paths;
use config::accepted::InForce;
use control::session::{Conversation, Label};
use control::{Client, Status};
use serde_json::json;

use super::section::Section;
use super::session::with_gateway;
use super::target::Target;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    /// Show only this session, by its name, title or id
    session: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, paths: &Paths) -> anyhow::Result<()> {
    if args.session.is_some() {
        let main = with_gateway(paths, |client| Target { session: args.session }.find(client))?;
        return Ok(say(if args.json {
            format!("{:#}", json!(main))
        } else {
            describe(&main, &[])
        })?);
    }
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
    let conversations =
        status.filter(|_| !args.json).map(|it| it.conversations).unwrap_or_default();
    for main in conversations.iter().filter(|it| it.agent.is_none()) {
        say(format!("\n{}", describe(main, &conversations)))?;
    }
    Ok(())
}

/// A session, with those of `all` that are its subagents.
fn describe(main: &Conversation, all: &[Conversation]) -> String {
    let state = match main.open {
        true => "open".to_owned(),
        false => format!("last used {}", control::local_time(main.last_used)),
    };
    let mut lines = vec![format!("{} · {state}", main.label)];
    lines.extend(main.details());
    for subagent in all.iter().filter(|it| it.session == main.session && it.agent.is_some()) {
        let task = Label { title: subagent.title.clone(), ..Label::default() }.short_heading();
        let task = task.map(|task| format!(" \"{task}\"")).unwrap_or_default();
        lines.push(format!("subagent{task}: {} · {}", subagent.context(), subagent.summary));
    }
    lines.join("\n  ")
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
                (
                    "Upstream",
                    [std::slice::from_ref(&status.upstream), &*status.other_upstreams]
                        .concat()
                        .join(", "),
                ),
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

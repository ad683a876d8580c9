//! `pauseless statusline`.

use std::io::{self, IsTerminal, Read};
use std::str::FromStr;
use std::time::Duration;

use anyhow::Context;
use config::Paths;
use config::units::Tokens;
use control::session::Conversation;
use control::{Client, Error};
use serde_json::json;
use store::ledger::PlanUse;

use super::target::Target;
use crate::CLIENTS;
use crate::terminal::{printable, say};

#[derive(clap::Args)]
pub struct Args {
    /// A session's name, title or id [default: by the agent's JSON on standard input, or this folder]
    session: Option<String>,
    /// A line of your own, such as '{name} · {sent} · {overflow}'; --help lists the fields
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, long_help = format_help())]
    format: Option<Format>,
    /// Print JSON
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

/// What the line is made from.
struct Facts {
    session: Conversation,
    plan: Option<PlanUse>,
}

pub fn run(args: Args, paths: &Paths) -> anyhow::Result<()> {
    let id = if args.session.is_some() { None } else { read_input()? };
    let facts = match ask(paths, id, args.session) {
        Ok(facts) => facts,
        Err(error) if error.is::<Error>() && args.json => {
            return Ok(say(json!({ "running": false }))?);
        }
        Err(error) if error.is::<Error>() => return Ok(say("pauseless: gateway down")?),
        Err(error) => return Err(error),
    };
    if args.json {
        let mut all = json!(facts.session);
        (all["running"], all["plan"]) = (json!(true), json!(facts.plan));
        return Ok(say(all)?);
    }
    let line = match args.format {
        Some(format) => format.fill(&facts),
        None => format!("pauseless: {}", Format(DEFAULT_FORMAT.into()).fill(&facts)),
    };
    // The user's own format may set colours, so only the fields are made printable.
    Ok(io::Write::write_all(&mut io::stdout(), (line + "\n").as_bytes())?)
}

/// The session that the agent names on standard input. `None` if there is no input.
fn read_input() -> anyhow::Result<Option<String>> {
    let mut input = Vec::new();
    if !io::stdin().is_terminal() {
        client::transcript::decode(io::stdin())?.read_to_end(&mut input)?;
    }
    if input.trim_ascii().is_empty() {
        return Ok(None);
    }
    CLIENTS.iter().find_map(|client| client.read_status_input(&input)).map(Some).context(
        "the input is not the JSON that an agent gives to its status line: pass that on unchanged, \
         or name a session",
    )
}

fn ask(paths: &Paths, id: Option<String>, name: Option<String>) -> anyhow::Result<Facts> {
    let client = Client::connect(paths)?.with_timeout(Duration::from_millis(500));
    let session = match id {
        Some(id) => client.get(&format!("/sessions/{id}"))?,
        None => Target { session: name }.find(&Client::connect(paths)?)?,
    };
    // A fault in the ledger costs only this part.
    let plan = client.get(&format!("/sessions/{}/plan", session.session)).ok().flatten();
    Ok(Facts { session, plan })
}

/// Text with fields in braces.
#[derive(Clone)]
struct Format(String);

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match pieces(text).find_map(|(_, name)| name.filter(|name| field(name).is_none())) {
            Some(name) => Err(format!(
                "there is no field {{{name}}}; use {}",
                FIELDS.map(|(name, ..)| format!("{{{name}}}")).join(", ")
            )),
            None => Ok(Self(text.to_owned())),
        }
    }
}

impl Format {
    fn fill(&self, facts: &Facts) -> String {
        let fill_part = |part| {
            let (mut text, mut values) = (String::new(), Vec::new());
            for (literal, name) in pieces(part) {
                text += literal;
                if let Some(read) = name.and_then(field) {
                    let value = read(facts);
                    text += &printable(value.as_deref().unwrap_or(""));
                    values.push(value);
                }
            }
            (values.is_empty() || values.iter().any(Option::is_some)).then_some(text)
        };
        self.0.split(SEPARATOR).filter_map(fill_part).collect::<Vec<_>>().join(SEPARATOR)
    }
}

/// Each stretch of plain text, and the name of the field that follows it.
fn pieces(text: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    text.split_inclusive('}').map(|piece| {
        match piece.strip_suffix('}').and_then(|rest| rest.rsplit_once('{')) {
            Some((literal, name)) if name.chars().all(char::is_alphanumeric) => {
                (literal, Some(name))
            }
            _ => (piece, None),
        }
    })
}

fn field(name: &str) -> Option<Reader> {
    FIELDS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name)).map(|(.., read)| *read)
}

fn format_help() -> String {
    let fields = FIELDS.map(|(name, about, _)| format!("\n  {:<14}{about}", format!("{{{name}}}")));
    format!(
        "A line of your own. A part between `{SEPARATOR}` is left out while its fields are empty.\n{}\n\n\
         [default: pauseless: {DEFAULT_FORMAT}]",
        fields.concat()
    )
}

type Reader = fn(&Facts) -> Option<String>;

const FIELDS: [(&str, &str, Reader); 15] = [
    ("name", "The session's name, or else its title", |it| it.session.label.short_heading()),
    ("id", "The start of its id", |it| Some(it.session.label.short_id.clone())),
    ("repository", "Its repository", |it| it.session.label.repository_name.clone()),
    ("branch", "Its branch", |it| it.session.label.branch.clone()),
    ("agent", "Its agent", |it| Some(it.session.client.clone())),
    ("model", "The model that answers", |it| it.session.answering_model().map(str::to_owned)),
    ("overflow", "While it lasts: the model, provider and spending", |it| {
        it.session.overflow.as_ref().map(|serving| format!("overflow to {serving}"))
    }),
    ("context", "Such as `78k sent of 666k held`", |it| Some(it.session.context())),
    ("sent", "The tokens of the last request", |it| {
        Some(Tokens(it.session.sent_tokens).to_string())
    }),
    ("held", "The tokens that the agent holds", |it| {
        Some(Tokens(it.session.held_tokens).to_string())
    }),
    ("threshold", "Where the next summary starts", |it| {
        Some(Tokens(it.session.threshold?).to_string())
    }),
    ("summary", "Such as `summary in force`", |it| Some(it.session.summary.to_string())),
    ("swaps", "How many summaries were swapped in", |it| Some(it.session.swaps.to_string())),
    ("pauses", "How often a request had to wait", |it| Some(it.session.pauses.to_string())),
    ("plan", "Its shares of the plan's limits", |it| it.plan?.shares()),
];
const DEFAULT_FORMAT: &str = "{overflow} · {context} · {summary} · {plan}";
const SEPARATOR: &str = " · ";

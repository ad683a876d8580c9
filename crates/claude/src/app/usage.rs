//! The billed requests in Claude Code's transcripts, and the commands that change what it spends.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, BufRead};
use std::time::Duration;

use client::transcript::parse_line;
use client::usage::{Billed, UsageLog};
use config::models::Premium;
use engine::cost::Usage;
use engine::usage::{ClientFacts, SubagentModel};
use jiff::Timestamp;
use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::Value;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub static FACTS: ClientFacts = ClientFacts {
    run_command: Some("pauseless run"),
    short_lifetime: Duration::from_mins(5),
    long_cache_setting: Some("ENABLE_PROMPT_CACHING_1H=1"),
    subagent_model: Some(SubagentModel {
        variable: "CLAUDE_CODE_SUBAGENT_MODEL",
        id: "claude-sonnet-5-6",
    }),
    new_session_command: Some("/clear"),
    model_command: Some("/model"),
    tools_command: Some("/mcp"),
    fast_command: Some("/fast"),
};

pub fn read(input: impl BufRead) -> io::Result<UsageLog> {
    // A quote inside text is escaped, so text that mentions these words does not match.
    let (usage, title) = (Finder::new("\"usage\""), Finder::new("-title\""));
    let mut replies = HashMap::new();
    UsageLog::read(input, |log, bytes| {
        if usage.find(bytes).is_some() {
            let line: Line = parse_line(bytes, |kind: Kind| kind == Kind::Assistant)?;
            return take_reply(log, &mut replies, &line);
        }
        let may_be_first_prompt = log.prompt.is_none() && log.requests.is_empty();
        if may_be_first_prompt || (bytes.len() < MAX_TITLE_BYTES && title.find(bytes).is_some()) {
            take_words(log, &serde_json::from_slice(bytes).ok()?);
        }
        Some(())
    })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: Kind,
    timestamp: Option<Timestamp>,
    session_id: Option<&'a str>,
    #[serde(borrow)]
    cwd: Option<Cow<'a, str>>,
    #[serde(borrow)]
    git_branch: Option<Cow<'a, str>>,
    is_sidechain: Option<bool>,
    agent_id: Option<&'a str>,
    request_id: Option<&'a str>,
    message: Option<Message<'a>>,
    /// Older versions repeat a subagent's lines here, in its parent's file.
    data: Option<Progress<'a>>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Assistant,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Progress<'a> {
    agent_id: Option<&'a str>,
    #[serde(borrow)]
    message: Option<Box<Line<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message<'a> {
    id: Option<&'a str>,
    #[serde(borrow)]
    model: Option<Cow<'a, str>>,
    usage: Option<Counts<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Counts<'a> {
    input_tokens: Option<u32>,
    output_tokens: Option<u32>,
    cache_read_input_tokens: Option<u32>,
    cache_creation_input_tokens: Option<u32>,
    cache_creation: Option<Written>,
    speed: Option<&'a str>,
    inference_geo: Option<&'a str>,
}

#[derive(Clone, Copy, Deserialize)]
struct Written {
    ephemeral_1h_input_tokens: Option<u32>,
}

/// `replies` has the index of each reply that was counted, since a reply takes a line for each of
/// its blocks. Returns `None` for a reply that lacks its time.
fn take_reply(log: &mut UsageLog, replies: &mut HashMap<u64, usize>, outer: &Line) -> Option<()> {
    let (line, agent) = match &outer.data {
        Some(Progress { agent_id, message: Some(line) }) => (&**line, agent_id.or(Some(""))),
        _ => (outer, outer.agent_id.or((outer.is_sidechain == Some(true)).then_some(""))),
    };
    let reply = line.message.as_ref().filter(|_| line.kind == Kind::Assistant);
    let Some((message, counts)) = reply.and_then(|it| Some((it, it.usage.as_ref()?))) else {
        return Some(());
    };
    let usage = counts.usage();
    // The client's own error messages have the form of a reply, and no tokens.
    if usage == Usage::default() {
        return Some(());
    }
    let time = line.timestamp?;
    // Some relays give every reply the same id, and no request an id. Only there does the context
    // tell replies apart, since the lines of one reply may disagree on it.
    let request = line.request_id.map(|id| xxh3_64(id.as_bytes()));
    let seed = request.unwrap_or(usage.context());
    let key = message.id.map(|id| xxh3_64_with_seed(id.as_bytes(), seed)).or(request);
    if let Some(index) = key.and_then(|key| replies.get(&key)) {
        // Earlier lines of a reply may report only part of its output.
        let known = &mut log.requests[*index];
        if usage.output >= known.usage.output {
            (known.usage, known.premium) = (usage, counts.premium());
        }
        return Some(());
    }
    replies.extend(key.map(|key| (key, log.requests.len())));
    // Without the API's id of the request, only the time tells two sessions' replies apart.
    let instance = if request.is_some() { 0 } else { time.as_millisecond() as u64 };
    let model = log.model_number(message.model.as_deref().unwrap_or(""));
    log.requests.push(Billed {
        time,
        subagent: agent.map(|id| xxh3_64(id.as_bytes())),
        model,
        usage,
        premium: counts.premium(),
        identity: key.map(|key| key ^ instance),
        ..Billed::default()
    });
    // Claude Code gives a subscriber's main conversation the one-hour cache, and a key the other.
    log.shows_plan |= agent.is_none() && usage.cache_write_1h > 0;
    // A fork's file opens with its parent's lines, so the last id is the file's own.
    if let Some(id) = outer.session_id.filter(|id| log.session.as_deref() != Some(id)) {
        log.session = Some(id.into());
        log.folder = outer.cwd.as_deref().map(Into::into);
        log.branch = outer.git_branch.as_deref().filter(|it| !it.is_empty()).map(Into::into);
    }
    Some(())
}

/// Takes the session's name or its first prompt from a line, if it has one.
fn take_words(log: &mut UsageLog, line: &Value) {
    if let Some(name) = line["customTitle"].as_str() {
        log.name = Some(name.into());
    } else if let Some(name) = line["aiTitle"].as_str() {
        log.name.get_or_insert_with(|| name.into());
    } else if line["type"] == "user" && line["isMeta"] != true && line["isSidechain"] != true {
        let content = &line["message"]["content"];
        let blocks = content.as_array().into_iter().flatten().map(|block| &block["text"]);
        // The client's own notes and the output of local commands are wrapped in tags.
        let mut texts = blocks.chain([content]).filter_map(Value::as_str);
        if let Some(text) =
            texts.find_map(|it| command_name(it).or(Some(it).filter(|it| !it.starts_with('<'))))
        {
            log.offer_prompt(text);
        }
    }
}

/// The name of the skill or custom command that a prompt starts. A local command's text opens with
/// its name and not with its message, and says nothing of the session's work.
fn command_name(text: &str) -> Option<&str> {
    let (_, rest) = text.strip_prefix("<command-message>")?.split_once("<command-name>")?;
    Some(rest.split_once('<')?.0)
}

impl Counts<'_> {
    fn usage(&self) -> Usage {
        let count = |tokens: Option<u32>| u64::from(tokens.unwrap_or(0));
        let written = count(self.cache_creation_input_tokens);
        let long = count(self.cache_creation.and_then(|it| it.ephemeral_1h_input_tokens));
        Usage {
            input: count(self.input_tokens),
            output: count(self.output_tokens),
            cache_read: count(self.cache_read_input_tokens),
            cache_write_5m: written.saturating_sub(long),
            cache_write_1h: long.min(written),
        }
    }

    fn premium(&self) -> Premium {
        Premium { fast: self.speed == Some("fast"), us_only: self.inference_geo == Some("us") }
    }
}

/// A line that names the session is short, so longer ones need not be searched.
const MAX_TITLE_BYTES: usize = 512;

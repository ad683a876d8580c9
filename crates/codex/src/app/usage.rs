//! The billed requests in Codex's rollouts, and the commands that change what it spends.

use std::borrow::Cow;
use std::io::{self, BufRead};
use std::sync::LazyLock;
use std::time::Duration;

use client::transcript::parse_line;
use client::usage::{Billed, UsageLog};
use config::models::Tier;
use engine::cost::Usage;
use engine::cost::plan::{Level, Reading};
use engine::usage::ClientFacts;
use jiff::{SignedDuration, Timestamp};
use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::Value;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub static FACTS: ClientFacts = ClientFacts {
    run_command: Some("pauseless run --agent codex"),
    short_lifetime: Duration::from_mins(30),
    long_cache_setting: None,
    subagent_model: None,
    new_session_command: Some("/new"),
    model_command: Some("/model"),
    tools_command: Some("/model"),
    fast_command: Some("/fast"),
};

pub fn read(input: impl BufRead) -> io::Result<UsageLog> {
    let mut reader = Reader::default();
    UsageLog::read(input, |log, bytes| {
        match is_bulk(bytes, reader.is_subagent || log.prompt.is_some()) {
            true => Some(()),
            false => {
                reader.take(log, parse_line(bytes, |kind: Kind| kind == Kind::TokenUsageRecord)?)
            }
        }
    })
}

#[derive(Default)]
struct Reader {
    /// A hash of the thread's id, once its header has been read.
    thread: Option<u64>,
    is_subagent: bool,
    /// A hash of the current turn's id, which every copy of its requests keeps. Early versions only
    /// number their turns, and then this is `None`.
    turn: Option<u64>,
    /// A hash of the id of the thread in which the running totals began.
    origin: Option<u64>,
    /// The requests of the current turn so far.
    steps: u64,
    /// The time of the last line, while an older fork's file is still repeating its parent's lines.
    /// Those have new times, and are known only by being written together with the header.
    copying: Option<Timestamp>,
    /// Each request has a record, so the counts that follow only repeat it.
    has_records: bool,
    totals: Counts,
    model: String,
    tier: Tier,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line<'a> {
    timestamp: Option<Timestamp>,
    #[serde(rename = "type")]
    kind: Kind,
    #[serde(borrow)]
    payload: Payload<'a>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    SessionMeta,
    TurnContext,
    EventMsg,
    TokenUsageRecord,
    #[default]
    #[serde(other)]
    Other,
}

/// The fields that are read, of all kinds of line.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    id: Option<&'a str>,
    session_id: Option<&'a str>,
    parent_thread_id: Option<&'a str>,
    forked_from_id: Option<&'a str>,
    thread_id: Option<&'a str>,
    turn_id: Option<&'a str>,
    #[serde(borrow)]
    model: Option<Cow<'a, str>>,
    #[serde(borrow)]
    cwd: Option<Cow<'a, str>>,
    #[serde(borrow)]
    message: Option<Cow<'a, str>>,
    thread_name: Option<String>,
    usage: Option<Counts>,
    info: Option<Info>,
    rate_limits: Option<Limits<'a>>,
    item: Value,
    source: Value,
    git: Value,
    thread_settings: Value,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Counts {
    /// The prompt's tokens, including those that were read from the cache or written to it.
    input_tokens: u64,
    cached_input_tokens: u64,
    cache_write_input_tokens: u64,
    output_tokens: u64,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Info {
    total_token_usage: Counts,
    last_token_usage: Counts,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Limits<'a> {
    limit_id: Option<&'a str>,
    primary: Option<Window>,
    secondary: Option<Window>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Window {
    used_percent: f64,
    window_minutes: Option<u32>,
    resets_at: Option<i64>,
}

impl Reader {
    /// Returns `None` for a count that lacks what every count has.
    fn take(&mut self, log: &mut UsageLog, Line { timestamp, kind, payload }: Line) -> Option<()> {
        if let Some((last, time)) = self.copying.zip(timestamp) {
            self.copying = (time.duration_since(last) <= MAX_COPY_PAUSE).then_some(time.max(last));
        }
        if let Some(model) = payload.model.as_deref().or(payload.thread_settings["model"].as_str())
        {
            model.clone_into(&mut self.model);
        }
        match (kind, payload.kind) {
            // Only the first header is the thread's own. Further ones are copies from its ancestors.
            (Kind::SessionMeta, _) if self.thread.is_none() => {
                self.take_header(log, &payload, timestamp);
            }
            (Kind::TokenUsageRecord, _) => {
                self.has_records = true;
                let counts = payload.usage?;
                let owner = payload.thread_id.map(|id| xxh3_64(id.as_bytes()));
                let is_copy = owner.zip(self.thread).is_some_and(|(owner, own)| owner != own);
                self.add(log, counts, timestamp?, is_copy);
            }
            (Kind::TurnContext, _) | (Kind::EventMsg, "task_started") => self.take_turn(&payload),
            (Kind::EventMsg, "token_count") => self.take_count(log, &payload, timestamp?),
            (Kind::EventMsg, "thread_settings_applied") => {
                let tier = payload.thread_settings["service_tier"].as_str();
                self.tier = tier.and_then(Tier::named).unwrap_or_default();
            }
            (Kind::EventMsg, "user_message") if !self.is_subagent => {
                log.offer_prompt(payload.message.as_deref().unwrap_or(""));
            }
            (Kind::EventMsg, "item_completed") if payload.item["type"] == "UserMessage" => {
                let mut parts = payload.item["content"].as_array().into_iter().flatten();
                let text = parts.find_map(|part| part["text"].as_str());
                if let Some(text) = text.filter(|_| !self.is_subagent) {
                    log.offer_prompt(text);
                }
            }
            (Kind::EventMsg, "thread_name_updated") if !self.is_subagent => {
                log.name = payload.thread_name;
            }
            _ => {}
        }
        Some(())
    }

    fn take_header(&mut self, log: &mut UsageLog, header: &Payload, time: Option<Timestamp>) {
        let subagent = &header.source["subagent"];
        let parent =
            (header.parent_thread_id).or(subagent["thread_spawn"]["parent_thread_id"].as_str());
        self.thread = Some(xxh3_64(header.id.unwrap_or_default().as_bytes()));
        self.is_subagent = !subagent.is_null();
        let source = header.forked_from_id.or(parent);
        self.origin = header.forked_from_id.or(header.id).map(|id| xxh3_64(id.as_bytes()));
        self.copying = time.filter(|_| source.is_some());
        let owner = header.session_id.or(parent).filter(|_| self.is_subagent);
        log.session = owner.or(header.id).map(Into::into);
        log.folder = header.cwd.as_deref().map(Into::into);
        log.branch = header.git["branch"].as_str().map(Into::into);
    }

    fn take_turn(&mut self, start: &Payload) {
        let Some(id) = start.turn_id else { return };
        let turn = (id.len() == UUID_LENGTH).then(|| xxh3_64(id.as_bytes()));
        if std::mem::replace(&mut self.turn, turn) != turn {
            self.steps = 0;
        }
    }

    /// A count comes again whenever the plan's limits are read.
    fn take_count(&mut self, log: &mut UsageLog, count: &Payload, time: Timestamp) {
        let is_new = |info: &Info| !self.has_records && info.total_token_usage != self.totals;
        if let Some(Info { total_token_usage: totals, last_token_usage }) =
            count.info.filter(is_new)
        {
            self.totals = totals;
            self.add(log, last_token_usage, time, self.copying.is_some());
        }
        let Some(limits) = count.rate_limits else { return };
        log.shows_plan |= limits.primary.is_some();
        if let Some(last) = log.requests.last_mut().filter(|it| it.reading == Reading::default()) {
            last.reading = limits.reading();
        }
    }

    /// A request that is known to be a copy is left out here, since its parent's file may be too old
    /// to be read. Other copies are found later, by their identity.
    fn add(&mut self, log: &mut UsageLog, counts: Counts, time: Timestamp, is_copy: bool) {
        // An absurd count must not overflow a sum.
        let [context, output] =
            [counts.input_tokens, counts.output_tokens].map(|it| it.min(u32::MAX.into()));
        self.steps += u64::from(context > 0);
        if context == 0 || is_copy {
            return;
        }
        let place = if self.turn.is_some() { self.steps } else { self.totals.input_tokens };
        let figures = [place, context, output].map(u64::to_le_bytes);
        let scope = self.turn.or(self.origin.filter(|_| !self.has_records));
        let cache_read = counts.cached_input_tokens.min(context);
        let cache_write_5m = counts.cache_write_input_tokens.min(context - cache_read);
        let input = context - cache_read - cache_write_5m;
        let model = log.model_number(&self.model);
        log.requests.push(Billed {
            time,
            subagent: self.thread.filter(|_| self.is_subagent),
            model,
            usage: Usage { input, output, cache_read, cache_write_5m, cache_write_1h: 0 },
            tier: self.tier,
            identity: scope.map(|scope| xxh3_64_with_seed(figures.as_flattened(), scope)),
            ..Billed::default()
        });
    }
}

impl Limits<'_> {
    /// The account's limits. A model's own limit has another id, and is never taken for them.
    fn reading(self) -> Reading {
        let is_accounts = self.limit_id.is_none_or(|id| ["codex", "premium"].contains(&id));
        let level = |minutes: u32| {
            let mut windows = [self.primary, self.secondary].into_iter().flatten();
            // Some versions report a window as a minute shorter than it is.
            let is_it = |it: &Window| it.window_minutes.is_some_and(|it| it.abs_diff(minutes) <= 1);
            let window = windows.find(is_it).filter(|_| is_accounts)?;
            let resets = window.resets_at.and_then(|second| Timestamp::from_second(second).ok());
            Some(Level { used: window.used_percent / 100.0, resets })
        };
        Reading { five_hour: level(5 * 60), weekly: level(7 * 24 * 60) }
    }
}

/// Whether the start of a long line shows it to hold only the conversation or a tool's output.
/// Such lines are most of a rollout's bytes. Completed items are read until the title is known.
fn is_bulk(line: &[u8], has_title: bool) -> bool {
    let Some(start) = line.get(..LINE_START_BYTES) else { return false };
    let mut types = TYPE.find_iter(start).map(|at| {
        let value = &start[at + TYPE.needle().len()..];
        value.split(|byte| *byte == b'"').next().unwrap_or_default()
    });
    match (types.next().unwrap_or_default(), types.next().unwrap_or_default()) {
        (b"response_item" | b"compacted", _) | (b"event_msg", b"task_complete") => true,
        (b"event_msg", b"item_completed") => has_title,
        (b"event_msg", event) => event.ends_with(b"_end") || event.starts_with(b"agent_"),
        _ => false,
    }
}

static TYPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""type":""#));
const UUID_LENGTH: usize = 36;
/// A line's time, its type and its payload's type lie within this many bytes.
const LINE_START_BYTES: usize = 128;
/// A model takes longer than this to answer.
const MAX_COPY_PAUSE: SignedDuration = SignedDuration::from_secs(1);

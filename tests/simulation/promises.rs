//! Promises 1 to 5 of `docs/architecture.md`, as checks on what the upstreams received.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use control::{Answer, Lookup, Recall};
use memchr::memmem;
use sim::{ApiError, CodexAgent, Fault, Kind, Outcome, Record, Sim, Step};
use testkit::World;

use crate::Tally;
use crate::client::{Client, FINDINGS, SYSTEM_TOKENS};
use crate::play::WINDOW;
use crate::trace::describe;

/// Each conversation's first prompt has it.
pub const RULE: &str = "and never push";
/// Every CLAUDE.md and AGENTS.md starts with it.
pub const PROJECT_RULE: &str = "Run the tests before you commit.";
/// Every credential has it.
pub const SECRET: &str = "planted-credential";
/// The secondary's.
pub const KEY: &str = "planted-provider-key";

/// A client retries a passing error only so often, and Codex least: five times.
const MAX_FAILED_WAITS: u32 = 5;

/// A session, and one of its subagents.
pub type Conversation = (String, Option<String>);

/// A client, and what is known of the requests that it has made.
#[derive(Clone)]
pub struct Session {
    pub agent: Client,
    /// It changes an old message before each request.
    pub rewrites: bool,
    /// Its upstream takes no request of the gateway's own.
    pub is_refused: bool,
    /// It overflows to a key, but not with its own compaction, nor with an item that the key cannot read.
    pub overflows_to_key: bool,
    /// Its connection may be to a gateway that has crashed.
    pub has_stale_connection: bool,
    /// Some request with this history was sent with a summary, or without its reasoning.
    was_rewritten: bool,
    /// Until when its plan is used up.
    limited_until: Option<SystemTime>,
    /// How many errors it has met for failed summaries since it was last served.
    failed_waits: u32,
    has_failed_summary: bool,
    /// In tokens, as the client would send it.
    longest_history: u64,
    /// The last request, unless the client has changed its history since.
    last: Option<Served>,
}

#[derive(Clone)]
struct Served {
    record: Arc<Record>,
    is_primary: bool,
    history_tokens: u64,
}

/// What the upstreams received while one request of the client's was under way.
pub struct Tries {
    pub primary: Vec<Arc<Record>>,
    pub secondary: Vec<Arc<Record>>,
    pub ended: SystemTime,
}

impl Session {
    pub fn new(agent: Client) -> Self {
        Self {
            agent,
            rewrites: false,
            is_refused: false,
            overflows_to_key: false,
            has_stale_connection: false,
            was_rewritten: false,
            limited_until: None,
            failed_waits: 0,
            has_failed_summary: false,
            longest_history: 0,
            last: None,
        }
    }

    /// The same history in another process.
    pub fn with_agent(&self, agent: Client) -> Self {
        Self { agent, last: None, ..self.clone() }
    }

    /// It shares its parent's connections, and one of Codex's its history too.
    pub fn subagent(&self, task: &str) -> Self {
        let mut session = self.with_agent(self.agent.subagent(task));
        session.was_rewritten &= self.agent.is_codex();
        session.rewrites &= self.agent.is_codex();
        session
    }

    pub fn has_been_served(&self) -> bool {
        self.last.is_some()
    }

    pub fn conversation(&self) -> Conversation {
        (self.agent.session().into(), self.agent.agent_id().map(String::from))
    }

    /// The agent, for a change that costs it the cache with or without us.
    pub fn disturb(&mut self) -> &mut Client {
        self.last = None;
        &mut self.agent
    }

    /// The next prompt as the client sends it, within the size of the tools.
    pub fn client_tokens(&self) -> u64 {
        self.agent.history_tokens() + SYSTEM_TOKENS as u64
    }

    /// Whether the next request may be too long in the view that the last one went in.
    pub fn may_have_to_wait(&self) -> bool {
        let in_last_view = self.last.as_ref().map(|last| {
            last.record.usage.prompt() + self.agent.history_tokens() - last.history_tokens
        });
        in_last_view.unwrap_or(self.client_tokens()) > WINDOW / 10 * 9
    }

    /// The client may see only an error that the test has ordered.
    pub fn check_error(&mut self, error: &ApiError, tries: &Tries, tally: &mut Tally) {
        let may_wait = self.may_have_to_wait();
        self.note_tries(tries);
        let all = || tries.primary.iter().chain(&tries.secondary);
        // Codex's plan and key are one simulator, whose ids tell which of them was tried last.
        let order = |record: &&Arc<Record>| is_openais(record).then(|| record.id.clone());
        let last = all().filter(|record| is_clients(record)).max_by_key(order);
        let failed = all().filter(|record| record.kind.is_summary() && record.fault.is_some());
        let refused = all().filter(|record| record.is_too_long).filter_map(|it| it.error.as_ref());
        let is_too_long =
            is_too_long(error) || refused.clone().any(|it| it.message == error.message);
        // The client alone would have been refused too.
        let does_not_fit = refused.count() > 0 || self.client_tokens() > WINDOW;
        let excuse = match last {
            Some(last) if last.fault.is_some() && !is_too_long => "error: an injected fault",
            None if error.status == 0 && self.has_stale_connection => "error: a restart",
            // The client retries a passing error, and compacts after three summaries have failed.
            _ if may_wait && failed.count() >= if is_too_long { 3 } else { 1 } => {
                self.failed_waits += u32::from(!is_too_long);
                assert!(self.failed_waits <= MAX_FAILED_WAITS, "never told to compact: {error:?}");
                "error: the summary that it waited for failed"
            }
            // The simulator's limit is one reply, but a real plan would refuse this request too.
            _ if error.status == 429
                && does_not_fit
                && self.rewrites
                && self.limited_until.is_some_and(|reset| tries.ended <= reset) =>
            {
                "error: a rewritten history waits for the plan"
            }
            _ if self.overflows_to_key
                && self.limited_until.is_some_and(|reset| tries.ended <= reset)
                && error.code.as_deref() == Some("usage_limit_reached")
                && memmem::find(self.agent.last_body(), br#"{"type":"compaction"#).is_some() =>
            {
                "error: a compaction waits for the plan"
            }
            _ if is_too_long && does_not_fit && self.is_refused => "error: no summary can be had",
            _ if is_too_long && does_not_fit && self.rewrites => {
                "error: a rewritten history is left to the client"
            }
            _ => {
                let tries: Vec<_> = all().map(|record| describe(record)).collect();
                panic!("the client met an error of our making: {error:?} after {tries:#?}")
            }
        };
        self.has_stale_connection = false;
        tally.add(excuse);
    }

    /// `history_tokens` is the size of the history that was sent.
    pub fn check_served(
        &mut self,
        step: &Step,
        history_tokens: u64,
        tries: &Tries,
        tally: &mut Tally,
    ) {
        let last = self.last.clone();
        self.note_tries(tries);
        (self.has_stale_connection, self.failed_waits) = (false, 0);
        let served = |record: &&Arc<Record>| record.kind == Kind::Ordinary && record.status == 200;
        let is_primary = !tries.secondary.iter().any(|record| served(&record));
        let record = tries.primary.iter().chain(&tries.secondary).rfind(served).unwrap();
        self.last = Some(Served { record: record.clone(), is_primary, history_tokens });
        tally.add("requests");
        if self.agent.is_codex() {
            tally.add("Codex: requests");
        }
        if holds_our_summary(record) {
            tally.add(if self.agent.is_codex() {
                "Codex: with a summary"
            } else {
                "with a summary"
            });
        }

        // 2. The model sees the client's own history.
        self.check_chain(record, step, tally);
        assert_eq!(record.unloaded_calls, [""; 0], "{} lost a tool", record.id);
        // 3. The user's words stay.
        assert!(
            record.mentions(RULE) && record.mentions(PROJECT_RULE),
            "{} lost a rule",
            record.id
        );
        if !is_primary {
            return tally.add(if self.agent.is_codex() {
                "Codex: overflowed"
            } else {
                "overflowed"
            });
        }
        // 1 and 5. Without a summary a request leaves byte for byte, but for thinking that was
        // bound to one. With one, all but the messages does, and so the client's identity.
        let sent = self.agent.last_body();
        if record.body == sent {
            tally.add("byte for byte");
        } else {
            // The findings of our last summary are added to the history that the client has compacted.
            let marks = [r#"{"type":"compaction"#, "This session is being continued"];
            let is_compacted = marks.iter().any(|it| memmem::find(sent, it.as_bytes()).is_some());
            let inherits = is_compacted && record.mentions(FINDINGS);
            assert!(self.was_rewritten || inherits, "{} was changed for no reason", record.id);
            let mark = self.agent.mark_after_history();
            assert!(from(&record.body, mark) == from(sent, mark), "{}: other fields", record.id);
            let is_whole = holds_our_summary(record)
                || self.agent.own_messages(&record.body) == self.agent.own_messages(sent);
            assert!(is_whole, "{} has no summary, and lost more than thinking", record.id);
        }
        // 3. So does the state that Codex has told the model of.
        if let Client::Codex(agent) = &self.agent {
            check_state(record, agent);
        }
        // 4. Between changes of view, each request reads the one before from the cache.
        let is_turn = |record: &&Arc<Record>| record.kind == Kind::Ordinary;
        if let Some(Served { record: last, is_primary: true, .. }) = last
            && tries.primary.iter().filter(is_turn).count() == 1
            && view(&last) == view(record)
            && record.at < last.at + Duration::from_secs(300)
        {
            // OpenAI's entry ends at the last prompt or output, and leaves out the state after it.
            let rest = if self.agent.is_codex() { last.usage.input } else { 0 };
            let (read, cached) = (record.usage.cache_read, last.usage.prompt() - rest);
            assert!(read >= cached, "{} read {read} of {cached}", record.id);
            tally.add("read the cache");
        }
    }

    /// 2 and 3. The item is the API's own, and stands for the client's whole history.
    pub fn check_compaction(&mut self, step: &Step, tries: &Tries, tally: &mut Tally) {
        if let Outcome::Failed(error) = &step.outcome {
            return self.check_error(error, tries, tally);
        }
        self.note_tries(tries);
        self.has_stale_connection = false;
        let mut all = tries.primary.iter().chain(&tries.secondary);
        let record = all.rfind(|record| record.kind == Kind::ClientCompaction).unwrap();
        assert_eq!(record.status, 200, "{}", record.id);
        self.check_chain(record, step, tally);
        assert_eq!(self.agent.chain(), record.chain, "the item of {} is not the API's", record.id);
        tally.add("Codex: its own compactions");
    }

    /// A part may be left out of a history that takes over two windows of pieces, or of an outgrown
    /// thread of Codex's whose summaries fail or never match.
    fn check_chain(&self, record: &Record, step: &Step, tally: &mut Tally) {
        if !record.chain.has_gap {
            return assert_eq!(
                record.chain, step.chain,
                "{} stands for another history",
                record.id
            );
        }
        // Each piece repeats the system prompt and a summary, so fewer tokens of history fill two windows.
        let is_too_dear = self.longest_history > WINDOW * 3 / 2;
        let is_stuck = self.agent.is_codex()
            && self.longest_history > WINDOW / 10 * 9
            && (self.is_refused || self.has_failed_summary || self.rewrites);
        assert!(step.chain.has_gap || is_too_dear || is_stuck, "{} has a gap", record.id);
        tally.add("with a part left out");
    }

    pub fn note_tries(&mut self, tries: &Tries) {
        let mut all = tries.primary.iter().chain(&tries.secondary);
        self.has_failed_summary |= all.any(|it| it.kind.is_summary() && it.fault.is_some());
        self.longest_history = self.longest_history.max(self.client_tokens());
        let mut all = tries.primary.iter().chain(&tries.secondary);
        self.was_rewritten |= all.any(|record| is_clients(record) && holds_our_summary(record));
        // Reasoning that the other account has rejected is left out from then on.
        self.was_rewritten |= tries.primary.iter().chain(&tries.secondary).any(|it| is_foreign(it));
        for record in &tries.primary {
            if let Some(Fault::PlanLimit { resets_in, .. }) = record.fault {
                self.limited_until = Some(record.at + resets_in);
            }
        }
        self.last = None;
    }

    /// 3. What was summarised can be found.
    pub fn check_recall(&self, world: &World) {
        let holds_summary = self.last.as_ref().is_some_and(|last| holds_our_summary(&last.record));
        if self.agent.agent_id().is_none() && holds_summary {
            let lookup = Lookup { query: Some(RULE.into()), ..Lookup::default() };
            let session = Some(self.agent.session().into());
            let recall = Recall { session, lookup, ..Recall::default() };
            let found = world.home.client().post::<Answer>("/recall", &recall).unwrap().text;
            assert!(found.starts_with("id "), "{}\n{found}", world.home.run(&["status"]).stdout);
        }
    }

    /// 5. Our own requests too carry the credential of the session that they are for.
    pub fn check_credential(&self, sim: &Sim) {
        let secret = self.agent.secret();
        for record in sim.records_where(|record| record.session() == Some(self.agent.session())) {
            let sent = record.header("x-api-key").or(record.header("authorization"));
            if sent.unwrap().ends_with(KEY) {
                assert!(self.overflows_to_key && record.header("chatgpt-account-id").is_none());
                continue;
            }
            assert!(sent.unwrap().ends_with(secret), "{} has another's credential", record.id);
            let is_for_window = asks_for_the_window(&record) && !self.agent.is_on_chatgpt();
            let is_in_place = is_for_window || record.path.starts_with(self.agent.upstream_path());
            assert!(is_in_place, "{}", record.path);
        }
    }
}

/// 5. A credential goes to its own provider alone.
pub fn check_free_of(record: &Record, credential: &str) {
    let mut values = record.headers.values().map(|value| value.to_str().unwrap());
    assert!(!values.any(|value| value.contains(credential)) && !record.mentions(credential));
}

pub fn is_foreign(record: &Record) -> bool {
    record.error.as_ref().and_then(|it| it.code.as_deref()) == Some("invalid_encrypted_content")
}

pub fn asks_for_the_window(record: &Record) -> bool {
    let path = record.path.split('?').next().unwrap();
    path.ends_with("/models") || path.ends_with("/props")
}

fn is_too_long(error: &ApiError) -> bool {
    error.message.starts_with("prompt is too long")
        || error.code.as_deref() == Some("context_length_exceeded")
}

/// The newest of each kind of state in the client's history is in the request.
fn check_state(record: &Record, agent: &CodexAgent) {
    let sent = str::from_utf8(agent.last_body()).unwrap();
    for mark in ["Revision ", "Reach goal ", "late_"] {
        let Some((_, rest)) = sent.rsplit_once(mark) else { continue };
        let number = rest.split_inclusive(|it: char| !it.is_ascii_digit()).next().unwrap();
        let wanted = format!("{mark}{number}");
        assert!(
            memmem::find(&record.body, wanted.as_bytes()).is_some(),
            "{} lost {wanted}",
            record.id
        );
    }
    let update = sent.rsplit_once(r#""configuration_update","reasoning":{"effort":""#);
    let effort = update.and_then(|(_, rest)| rest.split('"').next());
    assert_eq!(record.effort.as_deref(), effort.or(Some(&agent.config.effort)), "{}", record.id);
}

fn is_clients(record: &Record) -> bool {
    matches!(record.kind, Kind::Ordinary | Kind::ClientCompaction)
}

pub fn is_openais(record: &Record) -> bool {
    record.path.ends_with("/responses")
}

/// A `compaction` item is always Codex's own.
fn holds_our_summary(record: &Record) -> bool {
    record.holds_text_summary || (record.holds_signed_block && !is_openais(record))
}

fn from<'a>(body: &'a [u8], mark: &str) -> &'a [u8] {
    &body[memmem::rfind(body, mark.as_bytes()).unwrap()..]
}

/// The number of the request that wrote the summary which `record` holds, and the history that it covers.
/// The number alone could be the same at the primary and the secondary.
pub fn summary_in(record: &Record) -> Option<&str> {
    const MARK: &[u8] = b"Simulated summary ";
    let rest = &record.body[memmem::find(&record.body, MARK)? + MARK.len()..];
    str::from_utf8(&rest[..=memchr::memchr(b']', rest)?]).ok()
}

/// The summary, its form and the tools. The cache is lost when one of them changes.
fn view(record: &Record) -> (Option<&str>, bool, &[u8]) {
    let tools = if is_openais(record) { &[] } else { from(&record.body, r#"],"tools":["#) };
    (summary_in(record), record.holds_signed_block, tools)
}

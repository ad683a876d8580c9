//! The six promises of `docs/architecture.md`, as checks on what the upstream received.

use std::sync::Arc;
use std::time::Duration;

use control::{Answer, Lookup, Recall};
use serde::Deserialize;
use serde_json::value::RawValue;
use sim::{Agent, Credential, Kind, Outcome, Record, Sim};
use testkit::World;

/// Each conversation's first prompt has it.
pub const RULE: &str = "and never push";
/// Every credential starts with it.
pub const SECRET: &str = "planted-credential";
/// The secondary's.
pub const KEY: &str = "planted-provider-key";

/// The requests of clients that were served and checked.
#[derive(Debug, Default)]
pub struct Tally {
    pub requests: usize,
    pub with_summary: usize,
    pub overflowed: usize,
    /// New forks whose first request was rejected for its thinking, and went again without.
    pub forks_stepped_down: usize,
}

/// The parts of a request that are compared, as they were written.
#[derive(Deserialize)]
struct Parts<'a> {
    #[serde(borrow)]
    messages: Vec<&'a RawValue>,
    system: &'a RawValue,
    tools: &'a RawValue,
    metadata: &'a RawValue,
}

pub struct Session {
    pub agent: Agent,
    /// The last request, unless the client has changed its history since.
    last: Option<Served>,
    /// It has not been served yet, so the gateway cannot know which views its history went in.
    is_new_fork: bool,
    /// The requests that were rejected for that reason.
    excused: Vec<String>,
}

struct Served {
    record: Arc<Record>,
    /// The summary and the tools. The cache is lost when they change.
    view: (Option<String>, String),
}

impl Session {
    pub fn new(agent: Agent) -> Self {
        Self { agent, last: None, is_new_fork: false, excused: Vec::new() }
    }

    pub fn fork(&self) -> Self {
        Self { is_new_fork: true, ..Self::new(self.agent.fork()) }
    }

    /// The agent, for a change that costs it the cache with or without us.
    pub fn disturb(&mut self) -> &mut Agent {
        self.last = None;
        &mut self.agent
    }

    /// A request that waited would hang on the summaries that the simulator holds.
    pub async fn step(&mut self, world: &World, secondary: Option<&Sim>, tally: &mut Tally) {
        let (sent, received) = (self.agent.next_body(), world.sim.records().len());
        let diverted = || secondary.map(Sim::records).unwrap_or_default();
        let diverted_before = diverted().len();
        let step = world.step_now(&mut self.agent).await;
        let tries = world.sim.records().split_off(received);
        let detours = diverted().split_off(diverted_before);
        let last = self.last.take();
        for record in tries.iter().filter(|it| self.is_new_fork && it.kind == Kind::Ordinary) {
            if record.error.as_ref().is_some_and(|it| it.message.contains("`thinking` block")) {
                self.excused.push(record.id.clone());
                tally.forks_stepped_down += 1;
            }
        }
        if let Outcome::WillRetry(error) | Outcome::Failed(error) = step.outcome {
            // After three failed summaries in a row, what does not fit is left to the client.
            let failed = tries.iter().filter(|it| it.kind.is_summary() && it.fault.is_some());
            let ordered = tries.iter().any(|it| it.fault.is_some()) && error.status != 400
                || failed.count() >= 3
                || detours.iter().any(|it| it.fault.is_some());
            let restarted = error.status == 0 && tries.iter().all(|it| it.kind != Kind::Ordinary);
            return assert!(
                ordered || restarted,
                "the client met an error of our making: {error:?}"
            );
        }
        // After a long wait the reply follows our pings, without the upstream's headers.
        let served = |it: &&Arc<Record>| it.kind == Kind::Ordinary && it.status == 200;
        let record = tries.iter().chain(&detours).rfind(served).unwrap().clone();
        self.is_new_fork = false;
        tally.requests += 1;
        tally.with_summary += usize::from(record.holds_summary());

        // 2. The model sees the client's own history.
        assert_eq!(record.chain, step.chain);
        // 3. The user's words stay.
        assert!(record.mentions(RULE) && record.mentions(&self.agent.config.claude_md));
        if detours.iter().any(|it| served(&it)) {
            tally.overflowed += 1;
            return;
        }
        // 1. What we have no reason to change leaves byte for byte.
        let untouched = world.summaries().is_empty() && diverted_before == 0;
        assert!(!untouched || record.body == sent.as_bytes());
        // 4. Between changes of view, each request reads the one before from the cache.
        let body: Parts = serde_json::from_slice(&record.body).unwrap();
        let lead = record.holds_summary().then(|| body.messages[0].to_string());
        let view = (lead, body.tools.to_string());
        let stepped_down = tries.iter().any(|it| it.kind == Kind::Ordinary && it.status != 200);
        if let Some(last) = last.filter(|last| !stepped_down && last.view == view)
            && record.at < last.record.at + Duration::from_secs(300)
        {
            let (read, cached) = (record.usage.cache_read, last.record.usage.prompt());
            assert!(read >= cached, "{} read {read} of {cached}", record.id);
        }
        // 5. The client's identity passes through.
        let sent: Parts = serde_json::from_str(&sent).unwrap();
        assert_eq!(
            [body.system.get(), body.metadata.get()],
            [sent.system.get(), sent.metadata.get()]
        );
        self.last = Some(Served { record, view });
    }
}

pub async fn check_at_end(
    world: &World,
    secondary: Option<&Sim>,
    sessions: &[Session],
    strict: bool,
) {
    world.settle().await;
    let invalid = [&world.sim]
        .into_iter()
        .chain(secondary)
        .flat_map(Sim::violations)
        .filter(|it| sessions.iter().all(|session| !session.excused.contains(&it.id)))
        .filter_map(|it| Some((it.kind, it.error.clone()?)));
    let invalid: Vec<_> =
        invalid.filter(|(_, error)| !error.message.starts_with("prompt is too long")).collect();
    assert!(!strict || invalid.is_empty(), "{invalid:#?}");

    for Session { agent, last, .. } in sessions {
        // 3. What was summarised can be found.
        if agent.agent_id().is_none()
            && last.as_ref().is_some_and(|last| last.record.holds_summary())
        {
            let lookup = Lookup { query: Some(RULE.into()), ..Lookup::default() };
            let recall =
                Recall { session: Some(agent.session().into()), lookup, ..Recall::default() };
            let found = world.home.client().post::<Answer>("/recall", &recall).unwrap().text;
            assert!(found.starts_with("id "), "{found}");
        }
        // 5. Our own requests too carry the credential of the session that they are for.
        let (Credential::ApiKey(secret) | Credential::Subscription(secret)) =
            &agent.config.credential;
        for record in world.sim.records_where(|it| it.session() == Some(agent.session())) {
            assert!(
                record
                    .header("x-api-key")
                    .or(record.header("authorization"))
                    .unwrap()
                    .ends_with(secret)
            );
        }
    }
    // 5. Each credential goes to its own provider alone, and into no file.
    for (sim, foreign) in [(&world.sim, KEY)].into_iter().chain(secondary.zip(Some(SECRET))) {
        for record in sim.records() {
            let mut values = record.headers.values().map(|value| value.to_str().unwrap());
            assert!(!values.any(|value| value.contains(foreign)) && !record.mentions(foreign));
        }
    }
    assert!(world.home.files_holding(SECRET).is_empty());
    // 6. Nothing outside our own folder has changed, so there is nothing to undo.
    let outside = walkdir::WalkDir::new(&world.home.root).into_iter().flatten();
    assert_eq!(outside.filter(|it| !it.path().starts_with(&world.home.paths.data)).count(), 2);
}

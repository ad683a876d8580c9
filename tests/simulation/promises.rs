//! The six promises of `docs/architecture.md`, as checks on what the upstream received.

use std::sync::Arc;
use std::time::Duration;

use control::{Answer, Lookup, Recall};
use sim::{Agent, Credential, Kind, Outcome, Record};
use testkit::World;

/// Each conversation's first prompt has it.
pub const RULE: &str = "and never push";
/// Every credential starts with it.
pub const SECRET: &str = "planted-credential";

pub struct Session {
    pub agent: Agent,
    /// The last request, unless the client has changed its history since.
    last: Option<Arc<Record>>,
}

impl Session {
    pub fn new(agent: Agent) -> Self {
        Self { agent, last: None }
    }

    /// The agent, for a change that costs it the cache with or without us.
    pub fn disturb(&mut self) -> &mut Agent {
        self.last = None;
        &mut self.agent
    }

    /// Promise 2, that the model sees the client's own history, is checked by `step_now`. So is
    /// that no request waits: it would hang on the summaries that the simulator holds.
    pub async fn step(&mut self, world: &World) {
        let (sent, received) = (self.agent.next_body(), world.sim.records().len());
        let step = world.step_now(&mut self.agent).await;
        let tries = world.sim.records().split_off(received);
        let last = self.last.take();
        if let Outcome::WillRetry(error) | Outcome::Failed(error) = step.outcome {
            let ordered = tries.iter().any(|it| it.fault.is_some()) && error.status != 400;
            let restarted = error.status == 0 && tries.iter().all(|it| it.kind != Kind::Ordinary);
            return assert!(
                ordered || restarted,
                "the client met an error of our making: {error:?}"
            );
        }
        // After a long wait the reply follows our pings, without the upstream's headers.
        let served = tries.iter().rfind(|it| it.kind == Kind::Ordinary && it.status == 200);
        let record = served.unwrap().clone();

        // 1. What we have no reason to change leaves byte for byte.
        assert!(!world.summaries().is_empty() || record.body == sent.as_bytes());
        // 3. The user's words stay.
        assert!(record.mentions(RULE) && record.mentions(&self.agent.config.claude_md));
        // 4. Between changes of view, each request reads the one before from the cache.
        let body = record.json();
        let stepped_down = tries.iter().any(|it| it.kind == Kind::Ordinary && it.status != 200);
        if let Some(last) =
            last.filter(|last| !stepped_down && record.at < last.at + Duration::from_secs(300))
        {
            let before = last.json();
            let lead = |it: &Record, body: &serde_json::Value| {
                it.holds_summary().then(|| body["messages"][0].clone())
            };
            let same_view =
                lead(&last, &before) == lead(&record, &body) && before["tools"] == body["tools"];
            let read = record.usage.cache_read;
            assert!(
                !same_view || read >= last.usage.prompt(),
                "{} read {read} of {}",
                record.id,
                last.usage.prompt()
            );
        }
        // 5. The client's identity passes through.
        let sent: serde_json::Value = serde_json::from_str(&sent).unwrap();
        assert_eq!((&body["system"], &body["metadata"]), (&sent["system"], &sent["metadata"]));
        self.last = Some(record);
    }
}

pub async fn check_at_end(world: &World, sessions: &[Session], strict: bool) {
    world.settle().await;
    let invalid =
        world.sim.violations().into_iter().filter_map(|it| Some((it.kind, it.error.clone()?)));
    let invalid: Vec<_> =
        invalid.filter(|(_, error)| !error.message.starts_with("prompt is too long")).collect();
    assert!(!strict || invalid.is_empty(), "{invalid:#?}");

    for Session { agent, last } in sessions {
        // 3. What was summarised can be found.
        if agent.agent_id().is_none() && last.as_ref().is_some_and(|last| last.holds_summary()) {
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
    assert!(world.home.files_holding(SECRET).is_empty());
    // 6. Nothing outside our own folder has changed, so there is nothing to undo.
    let outside = walkdir::WalkDir::new(&world.home.root).into_iter().flatten();
    assert_eq!(outside.filter(|it| !it.path().starts_with(&world.home.paths.data)).count(), 2);
}

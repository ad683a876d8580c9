//! The policy on a virtual clock.

mod idle;
mod size;

use config::Settings;
use config::compaction::Threshold;
use config::models::Models;
use config::units::Tokens;

use super::*;
use crate::cost::Lifetime;

/// One conversation, driven as the gateway drives it.
struct Session {
    policy: Policy,
    rules: Rules,
    circumstances: IdleInputs,
    now: Timestamp,
    /// What the next reply says, but for its time and size.
    reply: Reply,
}

impl Session {
    fn new() -> Self {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        let reply = Reply {
            started: now,
            context: 0,
            lifetime: Some(Lifetime::Hour),
            after_prompt: true,
            model: Models::default().get("claude-opus-5-5", false),
            client_limit: None,
            fill: 0.0,
        };
        let rules = Rules::from(&Settings::default());
        Self { policy: Policy::default(), rules, circumstances: Default::default(), now, reply }
    }

    fn with_threshold(tokens: u64) -> Self {
        let mut session = Self::new();
        session.rules.threshold = Threshold::Fixed(Tokens(tokens));
        session
    }

    fn wait(&mut self, seconds: u64) -> &mut Self {
        self.now += Duration::from_secs(seconds);
        self
    }

    fn request(&mut self, context: u64, ending: Ending) -> Option<Action> {
        self.policy.handle_request();
        self.policy.handle_reply(Reply { started: self.now, context, ..self.reply });
        let action = self.policy.poll(self.now, &self.rules);
        self.policy.handle_ending(ending);
        self.reply.after_prompt = ending != Ending::ToolCall;
        action
    }

    fn turn(&mut self, context: u64) -> Option<Action> {
        self.request(context, Ending::TurnOver)
    }

    fn summarises_at(&mut self, context: u64) -> bool {
        matches!(self.turn(context), Some(Action::Summarise { .. }))
    }

    fn finish(&mut self, outcome: Outcome) {
        self.policy.handle_summary(self.now, outcome);
    }

    /// Finishes the summary, and sends the first request that carries it.
    fn swap_to(&mut self, context: u64) -> Option<Action> {
        self.finish(WRITTEN);
        self.wait(1);
        self.policy.handle_swap(self.now);
        self.turn(context)
    }

    fn threshold(&self) -> u64 {
        self.policy.threshold(&self.rules).unwrap()
    }

    fn verdict(&self) -> Verdict {
        self.policy.verdict(self.now, &self.rules)
    }
}

const WRITTEN: Outcome = Outcome::Written { read_cache: true };
const BY_SIZE: Action = Action::Summarise { trigger: Trigger::Size, needed: false };
const NEEDED: Action = Action::Summarise { trigger: Trigger::Size, needed: true };
const MANUAL: Action = Action::Summarise { trigger: Trigger::Manual, needed: false };
const IDLE: Action = Action::Summarise { trigger: Trigger::Idle, needed: false };

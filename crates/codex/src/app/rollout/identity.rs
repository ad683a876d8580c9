//! Telling which requests of different rollouts are the same request.
//!
//! The rollout of a fork or a subagent may start with a copy of its parent's lines. Depending on
//! Codex's version, the copy has new times, lacks the parent's header, or has the counts of requests
//! without their records. Every form keeps the ids of the turns.

use std::collections::HashMap;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::line::{Payload, Usage};

/// Gives each request of one rollout its [identity](client::transcript::Recorded::identity).
#[derive(Default)]
pub struct Identities {
    /// The hash of the oldest thread that the rollout's headers have named.
    origin: Option<u64>,
    /// The hash of the current turn's id, if that id is unique among all threads.
    turn: Option<u64>,
    /// How many requests have had each turn and size. A server may report one size for them all.
    occurrences: HashMap<u64, u64>,
}

impl Identities {
    pub fn handle_header(&mut self, header: &Payload) {
        let oldest = header.parent().or(header.id.map(Into::into));
        self.origin = Some(xxh3_64(oldest.unwrap_or_default().as_bytes()));
    }

    /// Early versions of Codex number their turns, and such an id recurs in every thread.
    pub fn handle_turn_id(&mut self, id: &str) {
        self.turn = (id.len() == UUID_LENGTH).then(|| xxh3_64(id.as_bytes()));
    }

    pub fn of_record(&mut self, record: &Payload, usage: Usage) -> Option<u64> {
        self.by_turn(usage).or_else(|| {
            // Some gateways number their replies, so an id alone may recur in another thread.
            let thread = xxh3_64(record.thread_id.unwrap_or_default().as_bytes());
            Some(xxh3_64_with_seed(record.response_id?.as_bytes(), thread ^ usage.input_tokens))
        })
    }

    /// `totals` are the thread's running totals, which a fork takes over from its parent.
    pub fn of_count(&mut self, usage: Usage, totals: Usage) -> Option<u64> {
        self.by_turn(usage).or_else(|| Some(hash(totals, self.origin?)))
    }

    fn by_turn(&mut self, usage: Usage) -> Option<u64> {
        let key = hash(usage, self.turn?);
        let occurrence = self.occurrences.entry(key).or_default();
        *occurrence += 1;
        Some(key.wrapping_add(*occurrence))
    }
}

fn hash(usage: Usage, seed: u64) -> u64 {
    let tokens = [usage.input_tokens, usage.output_tokens].map(u64::to_le_bytes);
    xxh3_64_with_seed(tokens.as_flattened(), seed)
}

const UUID_LENGTH: usize = 36;

//! Following one conversation's prompt cache, to tell what each miss lost and why.

use std::fmt;
use std::time::Duration;

use config::units::{Elapsed, Tokens};
use jiff::Timestamp;

use super::cause::Cause;
use super::request::{ClientFacts, Request};
use crate::cost::{Kind, Lifetime, Miss};
use crate::time::elapsed;

/// The cache as the last turn left it.
#[derive(Clone, Copy, Debug)]
pub struct Cached {
    pub tokens: u64,
    pub lifetime: Duration,
    model: u64,
    /// When a request last renewed the entry. One of the gateway's own counts too.
    renewed: Timestamp,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Cache(Option<Cached>);

/// How a turn found the cache.
#[derive(Clone, Copy, Debug)]
pub struct Lookup {
    pub before: Cached,
    /// The time since the entry was last renewed.
    pub idle: Duration,
    pub missed: Option<Missed>,
}

#[derive(Clone, Copy, Debug)]
pub struct Missed {
    pub cause: Cause,
    /// The tokens that the conversation had sent before, and paid the uncached price for again.
    pub lost: u64,
    context: u64,
    idle: Duration,
}

impl Cache {
    pub fn cached(&self) -> Option<Cached> {
        self.0
    }

    /// Takes the conversation's next request. Returns `None` unless it is a turn that follows another.
    pub fn handle_request(&mut self, request: &Request, client: &ClientFacts) -> Option<Lookup> {
        let (Request { started, model, .. }, tokens) = (*request, request.usage.context());
        if let (Kind::KeepWarm | Kind::Summary, Some(cached)) = (request.kind, &mut self.0) {
            cached.renewed = started;
        }
        if request.kind != Kind::Turn || tokens == 0 {
            return None;
        }
        let lifetime = (request.written_lifetime(client))
            .or(self.0.map(|cached| cached.lifetime))
            .unwrap_or(client.short_lifetime);
        let before = self.0.replace(Cached { tokens, lifetime, model, renewed: started })?;
        let idle = elapsed(before.renewed, started);
        let expected = before.tokens.min(tokens);
        let lost = expected.saturating_sub(request.usage.cache_read);
        let missed = (lost > expected / 10).then(|| {
            let cause = cause_of_miss(request, &before, idle);
            Missed { cause, lost, context: tokens, idle }
        });
        Some(Lookup { before, idle, missed })
    }
}

fn cause_of_miss(request: &Request, before: &Cached, idle: Duration) -> Cause {
    let context = request.usage.context();
    match request.miss {
        Some(Miss::Swap) => Cause::MissSwap,
        Some(Miss::Overflow | Miss::Secondary) => Cause::MissOverflow,
        Some(Miss::Expired) => Cause::MissExpired,
        Some(Miss::HistoryChanged) => Cause::MissHistoryChanged,
        None if context < before.tokens / 2 => Cause::MissHistoryChanged,
        // No cache lasts this long, so a change that was made during the break cost nothing more.
        _ if idle > Lifetime::Hour.duration() => Cause::MissExpired,
        _ if request.model != before.model => Cause::MissModelChanged,
        Some(Miss::HeadChanged) => Cause::MissHeadChanged,
        Some(Miss::First | Miss::Unexplained) => Cause::MissUnexplained,
        None if idle > before.lifetime => Cause::MissExpired,
        None if context < before.tokens => Cause::MissHistoryChanged,
        None => Cause::MissUnexplained,
    }
}

/// Such as `the model changed at 310k`.
impl fmt::Display for Missed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.cause {
            Cause::MissExpired => "the cache had expired",
            Cause::MissModelChanged => "the model changed",
            Cause::MissHeadChanged => "the tools or settings changed",
            Cause::MissHistoryChanged => "the agent changed its history",
            Cause::MissSwap => "a swap or a restore changed the history",
            Cause::MissOverflow => "overflow met another provider's cache",
            _ => "the cache missed for no known reason",
        };
        write!(f, "{what} at {}", Tokens(self.context))?;
        if self.cause == Cause::MissExpired {
            let whole_minutes = Duration::from_mins(self.idle.as_secs() / 60);
            write!(f, ", after {} idle", Elapsed(whole_minutes))?;
        }
        Ok(())
    }
}

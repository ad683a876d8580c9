//! Which remedy a request gets when the upstream has rejected it or its probe.

use conversation::Cause;
use tracing::debug;

use super::probe::Suspicion;
use super::scope::Scope;
use super::state::{Exchange, Probe};
use super::{overlap, rescue, step_down, view};
use crate::machine::context::Context;
use crate::machine::output::Next;
use crate::request::{ProviderKind, Rejection, Request};

/// The step after the upstream's error. The first remedy that applies is taken: a wait for the
/// summary that collided, a rescue, a step down, and a probe. With none, the client gets the error.
pub fn handle_rejection<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    rejection: Rejection,
    scope: &mut Scope<R>,
    cx: &mut Context,
) -> Next {
    exchange.attempt.step_down.rejections += 1;
    let (rejections, facts) = (exchange.attempt.step_down.rejections, exchange.request.facts());
    debug!(request = exchange.id.0, ?rejection, rejections, "rejected");
    let has_passed_probe = exchange.attempt.probe.has_passed();
    // Any server but the vendor's may answer 413 for a rate of tokens, or for one message.
    let is_doubtful = rejection.cause == Cause::TooLarge && !facts.served.is_vendor;
    let next = match rejection.cause {
        _ if rejections >= MAX_TRIES => None,
        cause if let Some(next) = overlap::yield_after_collision(exchange, cause, scope, cx) => {
            Some(next)
        }
        _ if (has_passed_probe || is_doubtful)
            && let Some(next) = suspect_size(exchange, rejection, scope, cx) =>
        {
            Some(next)
        }
        _ if is_doubtful && scope.probes.has_failed(facts.account) => None,
        cause @ (Cause::TooLong(_) | Cause::TooLarge) => {
            Some(rescue::start(exchange, (rejection.status, cause), has_passed_probe, scope, cx))
        }
        // A translation has only one form, so there is no step down.
        _ if facts.provider == ProviderKind::Translated => {
            suspect_size(exchange, rejection, scope, cx)
        }
        _ => step_down::next(exchange, rejection, scope, cx)
            .or_else(|| suspect_size(exchange, rejection, scope, cx)),
    };
    next.unwrap_or_else(|| view::give_up(exchange, Next::PassError, scope.common, cx))
}

/// The step after the request's probe.
pub fn handle_probe<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    result: Result<(), Rejection>,
    scope: &mut Scope<R>,
    cx: &mut Context,
) -> Next {
    debug!(request = exchange.id.0, ?result, "the probe has ended");
    if let Err(rejection) = result {
        scope.probes.handle_rejected(exchange.request.facts().account, rejection);
        return view::give_up(exchange, Next::PassError, scope.common, cx);
    }
    // The first error may have been a transient one, so the whole request is sent once more.
    let attempt = &mut exchange.attempt;
    (attempt.probe, attempt.step_down) = (Probe::Passed, Default::default());
    let best = attempt.best.clone().unwrap_or_default();
    view::send(exchange, best, scope)
}

/// A probe or a rescue, if the request's size may be the cause of an error that names no cause.
fn suspect_size<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    rejection: Rejection,
    scope: &mut Scope<R>,
    cx: &mut Context,
) -> Option<Next> {
    Some(match scope.probes.suspect_size(exchange, rejection, scope.common, cx)? {
        Suspicion::Probe(cut) => Next::Probe { cut },
        Suspicion::Confirmed(cause) => {
            rescue::start(exchange, (rejection.status, cause), true, scope, cx)
        }
    })
}

const MAX_TRIES: u32 = 8;

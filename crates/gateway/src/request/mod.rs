//! The path of a request that holds a history.
//!
//! Until a reply's headers have gone to the client, the request may be sent again in another view
//! or to another destination. After that, nothing is retried.

mod context;
mod failure;
mod full_context;
mod keep_alive;
mod opening;
mod read;
mod tap;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use conversation::ApiError;
use engine::machine::Next;
use futures_util::FutureExt;

use context::RequestContext;
pub use read::Incoming;
use read::Unread;

use crate::net::{self, Response};
use crate::state::{Core, Diverter};

/// Serves one request. If its body cannot be read, or reading it panics, the request is relayed
/// untouched.
pub async fn handle(
    core: &Arc<Core>,
    diverter: Arc<dyn Diverter>,
    incoming: Incoming,
) -> Result<Response, ApiError> {
    let reason = match AssertUnwindSafe(serve(core, diverter, &incoming)).catch_unwind().await {
        Ok(Ok(response)) => return Ok(response),
        Ok(Err(unread)) if unread.is_too_large() => {
            return Err(incoming.refuse_as_too_large(core).await);
        }
        Ok(Err(unread)) => unread.to_string(),
        Err(_) => "a fault in pauseless".to_owned(),
    };
    incoming.relay_untouched(core, &reason).await
}

/// Runs the phases of one request, from top to bottom. The state machine decides each step of the
/// loop.
async fn serve(
    core: &Arc<Core>,
    diverter: Arc<dyn Diverter>,
    incoming: &Incoming,
) -> Result<Response, Unread> {
    // Read.
    let (api, history) = (incoming.dialect.api(), incoming.read_history().await?);
    if let Some(error) = api.decline(&history) {
        return Ok(net::refuse(api, &error));
    }
    // Identify.
    let (conversation, request) = incoming.identify(core, history).await;
    // Route.
    let (mut context, mut next) =
        RequestContext::route(core, diverter, conversation, request).await;
    let keep_alive = context.keep_alive();
    let attempts = async move {
        loop {
            next = match next {
                // Plan.
                Next::Load(key) => context.load_view(key).await,
                Next::Build(plan) => context.build_view(plan).await,
                Next::Copy { from, copy } => context.copy_checkpoint(from, copy).await,
                Next::Omit { base, checkpoint } => context.omit(base, checkpoint).await,
                Next::Wait => context.wait_for_summary().await,
                // Send.
                Next::Send { .. } if !context.try_enter_server() => context.wait_for_server().await,
                Next::Send { view, delay } => match context.send(&view, delay).await {
                    // Tap. The request finishes when the client has had the reply's last byte.
                    Ok(response) => return tap::attach(context, response),
                    Err(rejection) => context.on_rejection(rejection),
                },
                Next::Probe { cut } => context.probe(cut).await,
                // Fail over.
                Next::PassSummaryError(rejection) => context.on_summary_rejection(rejection),
                Next::PassError => match context.divert().await {
                    Ok(next) => next,
                    Err(response) => return response,
                },
                // Answer without the upstream.
                Next::Answer(found) => match context.answer_compaction(found).await {
                    Ok(response) => return response,
                    Err(next) => next,
                },
                Next::Refuse(error) => return context.refuse(error),
            }
        }
    };
    Ok(keep_alive.around(attempts).await)
}

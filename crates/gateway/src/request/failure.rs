//! Recording an upstream's error that has reached the client as a problem for the user to see.

use std::sync::Arc;

use conversation::quota::Exhausted;
use conversation::{ApiError, Cause, Class};
use engine::problem::{Problem, Reset};
use http::HeaderMap;
use jiff::Timestamp;
use wire::Pieces;

use crate::state::{ClientRequest, Conversation, Core, problems};

pub(super) struct FailedRequest {
    pub core: Arc<Core>,
    pub conversation: Arc<Conversation>,
    pub request: Arc<ClientRequest>,
    /// The body that drew the error, uncompressed.
    pub sent: Pieces,
    pub has_overflow: bool,
}

impl FailedRequest {
    /// `said` and `headers` are the upstream's own error. `cause` is what the gateway has
    /// concluded, which may differ from what the error says.
    pub async fn report(self, said: ApiError, cause: Cause, headers: HeaderMap) {
        let Self { core, conversation, request, sent, has_overflow } = self;
        if request.info.class == Class::Side {
            return;
        }
        let plan_limit = match request.api().read_exhausted(&headers, &said) {
            Some(Exhausted::Plan { resets, .. }) => Some(resets),
            _ => None,
        };
        let resets = plan_limit.flatten().and_then(|second| Timestamp::from_second(second).ok());
        let problem = Problem::Rejected {
            status: said.status.as_u16(),
            cause,
            words: request.quote(&said, sent).await,
            resets: resets.map(|time| Reset { time, local: control::local_time(time) }),
        };
        let is_the_accounts = matches!(cause, Cause::Limit | Cause::Unauthorized | Cause::Service);
        let account = is_the_accounts.then(|| request.account.id().key);
        // At a plan's limit, overflow has already told the user why it did not take over, so no
        // second notice is sent.
        if has_overflow && plan_limit.is_some() {
            problems::list(&core, &conversation, problem, account);
        } else {
            problems::raise(&core, &conversation, problem, account);
        }
    }
}

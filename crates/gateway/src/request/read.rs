//! Reading a request's body and history, and finding the conversation that it belongs to.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::body::Body;
use conversation::{ApiError, Cause, ConversationId, Dialect, Endpoint, History, RequestInfo};
use engine::cost::Billing;
use engine::problem::Problem;
use host::blocking;
use http::header::CONTENT_ENCODING;
use http::{HeaderMap, Request};
use wire::{BodyReader, NoRoom, Pieces, encoding};

use crate::effects;
use crate::net::{self, Response, Route};
use crate::state::{Account, ClientRequest, Conversation, Core, Terms, problems};

/// A request whose body has arrived.
pub struct Incoming {
    pub(super) dialect: &'static dyn Dialect,
    endpoint: Endpoint,
    route: Arc<Route>,
    path: String,
    headers: HeaderMap,
    body: wire::Body,
    /// The most bytes that the body may have, both before and after it is decompressed.
    limit: usize,
    /// The conversation that the headers name.
    named: Option<ConversationId>,
    /// The request that this one most likely extends. Only what differs from it is parsed.
    earlier: Option<Arc<ClientRequest>>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Unread {
    #[error(transparent)]
    Encoding(#[from] encoding::Error),
    #[error(transparent)]
    Json(#[from] wire::Unreadable),
    #[error(transparent)]
    Room(#[from] NoRoom),
}

impl Unread {
    pub fn is_too_large(&self) -> bool {
        matches!(self, Self::Encoding(encoding::Error::TooLarge) | Self::Room(NoRoom::Limit))
    }
}

impl Incoming {
    pub async fn receive(
        core: &Core,
        (dialect, endpoint): (&'static dyn Dialect, Endpoint),
        route: Arc<Route>,
        path: String,
        request: Request<Body>,
    ) -> Result<Self, ApiError> {
        core.requests.fetch_add(1, Relaxed);
        let (parts, body) = request.into_parts();
        let headers = net::end_to_end(parts.headers);
        let named = dialect.conversation_id(&headers);
        let conversation = match &named {
            Some(id) => core.conversations.get(id),
            None => core.conversations.all().into_iter().max_by_key(|other| other.lock().seen),
        };
        let is_summarised = named.is_some()
            && conversation.as_ref().is_some_and(|it| it.lock().machine.has_summary_in_force());
        let limit = if is_summarised { wire::SUMMARISED_BODY_LIMIT } else { wire::BODY_LIMIT };
        let earlier = conversation.and_then(|conversation| conversation.latest_request());
        let known = earlier.as_ref().map(|earlier| earlier.history.request());
        let body = net::read_body(body, known, limit).await;
        if body.as_ref().is_err_and(|error| error.cause == Cause::TooLarge) {
            load_for_retry(core, named.as_ref()).await;
        }
        let body = body?;
        Ok(Self { dialect, endpoint, route, path, headers, body, limit, named, earlier })
    }

    pub(super) async fn read_history(&self) -> Result<History, Unread> {
        let (dialect, mut body, earlier) = (self.dialect, self.body.clone(), self.earlier.clone());
        let encoded = self.headers.contains_key(CONTENT_ENCODING).then(|| self.headers.clone());
        let is_quick = encoded.is_none() && body.new_bytes() < MAX_INLINE_PARSE_BYTES;
        let limit = self.limit;
        let read = move || {
            let earlier = earlier.as_ref().map(|earlier| &earlier.history);
            if let Some(headers) = encoded {
                let mut reader =
                    BodyReader::new(earlier.map(History::request), 0).with_limit(limit);
                let take = |part: &[u8]| reader.push(part).map_err(Unread::from);
                encoding::decode(&headers, &Pieces::from(&body).joined(), limit, take)?;
                body = reader.finish()?;
            }
            Ok(History::read(dialect.api(), body, earlier)?)
        };
        if is_quick { read() } else { blocking(read).await }
    }

    pub(super) async fn identify(
        &self,
        core: &Arc<Core>,
        history: History,
    ) -> (Arc<Conversation>, Arc<ClientRequest>) {
        let info = RequestInfo::read(self.dialect, self.endpoint, &self.headers, &history);
        let is_detached = self.dialect.is_detached(&self.headers);
        let id = is_detached.then(|| self.session_in_same_folder(core, &history)).flatten();
        let id = id.or(self.named.clone());
        let id = id.unwrap_or_else(|| self.dialect.infer_conversation_id(&history));
        let conversation = core.conversation(&id).await;
        // An unrelated session may come to have the same opening, but only a fork starts with it.
        let is_fork = id.agent.is_none()
            && conversation.lock().model.is_none()
            && !history.turns().is_empty();
        if is_fork {
            core.storage.eraser.forget_if_continuation(&id.session, &history);
        }
        conversation.session.set_client_id(self.dialect.spec().client_id);
        let upstream = &self.route.upstream;
        let account = core.accounts.identify(
            self.dialect.api().spec(),
            upstream,
            &self.headers,
            &history,
            &info,
        );
        let request = Arc::new(ClientRequest {
            dialect: self.dialect,
            account,
            terms: self.terms(core, &conversation, account, &history, &info),
            route: self.route.clone(),
            path: self.path.clone(),
            headers: self.headers.clone(),
            original: (&self.body).into(),
            history,
            info,
            diverted: false,
            diversion: None,
            organisation: Default::default(),
        });
        if !core.settings.get().compaction.exclude.is_empty()
            && conversation.session.folders().is_empty()
        {
            let request = request.clone();
            let named = blocking(move || request.dialect().working_folders(&request.history)).await;
            conversation.session.lock().named_folders = named;
        }
        if is_fork {
            inherit_from_parent(core, &conversation, &request).await;
        }
        conversation.session.note_scheduled_commands(&request.history);
        if core.storage.legacy.is_needed(&request.history) {
            let (storage, request) = (core.storage.clone(), request.clone());
            blocking(move || storage.legacy.run(&id.session, &request.history)).await;
        }
        (conversation, request)
    }

    /// Looks up the request's model, limits and billing at the session's own upstream.
    fn terms(
        &self,
        core: &Core,
        conversation: &Conversation,
        account: Account,
        history: &History,
        info: &RequestInfo,
    ) -> Terms {
        let (settings, id, spec) = (core.settings.get(), history.model(), self.dialect.spec());
        let model = settings.models.look_up(&id, info.long_context, spec.default_window_tokens);
        let mut terms = Terms::new(spec, &conversation.id, model, &self.route.upstream.url);
        if let Some(client) = &conversation.session.lock().record.client {
            let app = core.clients.find(Some(spec.client_id));
            terms.limits.client_cap = app.compaction_cap(&client.limits, &id, model.window);
        }
        if info.login {
            let at_api_rates = spec.api.spec().plan_at_api_rates;
            let plan = if at_api_rates { settings.plan.at_api_rates() } else { settings.plan };
            let weights = core.storage.costs.plan_weights(&account.label(info), &plan);
            terms.billing = Billing::Plan(weights);
        }
        terms
    }

    /// Finds the client's most recent session in the folder that the request names.
    fn session_in_same_folder(&self, core: &Core, history: &History) -> Option<ConversationId> {
        let folder = self.dialect.working_folders(history).pop()?;
        let sessions = core.conversations.all().into_iter().filter(|other| {
            let is_ours = core.client_of(&other.session).id() == self.dialect.spec().client_id;
            is_ours && other.session.folder().as_ref() == Some(&folder)
        });
        let newest = sessions.max_by_key(|other| other.lock().seen)?;
        Some(ConversationId::main(&newest.id.session))
    }

    /// Returns the error for a body that proved too large when it was decompressed.
    pub(super) async fn refuse_as_too_large(&self, core: &Core) -> ApiError {
        load_for_retry(core, self.named.as_ref()).await;
        net::no_room(NoRoom::Limit)
    }

    pub(super) async fn relay_untouched(
        self,
        core: &Core,
        reason: &str,
    ) -> Result<Response, ApiError> {
        core.unreadable.fetch_add(1, Relaxed);
        if let Some(id) = &self.named {
            problems::raise(core, &*core.conversation(id).await, Problem::UnreadableRequest, None);
        }
        tracing::warn!("relaying a body of {} bytes untouched: {reason}", self.body.size());
        self.route.post(&self.path, self.headers, &(&self.body).into()).await
    }
}

/// Gives a fork its parent's pins, and the findings that the parent has kept past the client's own
/// compaction. The parent is the session that has archived the fork's newest turn.
async fn inherit_from_parent(
    core: &Arc<Core>,
    fork: &Arc<Conversation>,
    request: &Arc<ClientRequest>,
) {
    let (archives, request) = (core.storage.archives.clone(), request.clone());
    let Some(parent) = blocking(move || archives.session_of_history(&request.history)).await else {
        return;
    };
    let parent = core.conversation(&ConversationId::main(parent)).await;
    let (pins, inheritance) = (parent.session.pins(), parent.lock().machine.inheritance());
    fork.session.update(|session| session.record.pins.inherit(&pins));
    effects::drive(core, fork, |machine, _| machine.handle_fork(inheritance));
}

/// Loads the conversation from the disk after a 413, since a summary in force would raise its limit
/// on bytes. The client sends another request after that status, which then gets the higher limit.
async fn load_for_retry(core: &Core, named: Option<&ConversationId>) {
    if let Some(id) = named {
        core.conversation(id).await;
    }
}

/// A body with more new bytes than this is parsed on another thread, so that no stream has to wait
/// for it.
const MAX_INLINE_PARSE_BYTES: usize = 128 << 10;

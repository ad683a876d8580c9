//! Which way a request takes.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use config::overflow::{FORBIDDING_FILE, Mode, Secondary};
use conversation::{Class, History};
use engine::overflow::Way;
use http::header::{CONTENT_ENCODING, USER_AGENT};
use wire::{Splice, json};

use super::{Detour, Link};
use crate::messages::Call;
use crate::state::Conversation;
use crate::{Gateway, blocking};

impl Gateway {
    /// The call to send for the one that the client has made: mostly that very one.
    /// `passed_over` names the models of the chain that cannot take it.
    pub(crate) async fn route(
        &self,
        conversation: &Conversation,
        asked: &Arc<Call>,
        passed_over: &[String],
    ) -> Arc<Call> {
        let settings = self.settings.get();
        if !settings.overflow.is_set_up() || asked.counts_tokens() {
            return asked.clone();
        }
        if settings.overflow.mode == Mode::On && self.page(asked).is_none() {
            self.vouch_for(asked).await;
        }
        let (request, now) = (asked.history.request(), self.now());
        let way = self.page(asked).map_or(Way::Plan, |mut page| {
            page.limits.route(&settings.overflow, &request.model(), passed_over, now)
        });
        let diverted = match (way, settings.overflow.secondary()) {
            (Way::Chain(model, limit), _) => {
                self.divert(asked, &model, Detour { limit: Some(limit), link: None })
            }
            (Way::Secondary(limit), Some(secondary)) => {
                if let Some(objection) = self.objection(conversation, asked, &secondary).await {
                    self.tell_of_objection(conversation, asked, &objection, limit.as_ref());
                    return asked.clone();
                }
                let target = settings.overflow_target(
                    &secondary,
                    &request.model(),
                    asked.account.long_context,
                );
                // The conversation's link holds what the model has reasoned so far.
                let last =
                    conversation.lock().answered.as_ref().and_then(|it| it.call.link().cloned());
                let last = last.filter(|link| link.secondary == secondary && link.target == target);
                let link =
                    last.unwrap_or_else(|| Link::new(secondary, target, &asked.route.upstream));
                self.divert(asked, &link.target.id, Detour { limit, link: Some(link.clone()) })
            }
            _ => None,
        };
        diverted.map_or_else(|| asked.clone(), Arc::new)
    }

    /// The same request, for another model.
    fn divert(&self, asked: &Call, model: &str, detour: Detour) -> Option<Call> {
        let mut splice = Splice::new(asked.history.request());
        splice.keep(0..asked.history.message_count());
        splice.set("model", Some(json::quote(model)));
        let history = History::read(splice.finish().joined(), Some(&asked.history)).ok()?;
        let original = history.request().body().into();
        let mut headers = asked.headers.clone();
        headers.remove(CONTENT_ENCODING);
        let mut account =
            self.accounts.identify(&asked.route.upstream, &headers, history.request());
        if let Some(link) = &detour.link {
            account = self.accounts.elsewhere(account, (&link.secondary, link.target.model.window));
        }
        let (route, path, class) = (asked.route.clone(), asked.path.clone(), asked.class);
        Some(Call {
            route,
            path,
            headers,
            original,
            history,
            class,
            account,
            detour: Some(detour),
            stored_view: Default::default(),
        })
    }

    /// With overflow forced, no limit shows that a credential is good. Counting a token does.
    async fn vouch_for(&self, call: &Call) {
        let model = call.history.request().model();
        let body =
            serde_json::json!({ "model": model, "messages": [{ "role": "user", "content": "." }] });
        let path = call.path.replacen("/v1/messages", "/v1/messages/count_tokens", 1);
        let body = Bytes::from(body.to_string()).into();
        let answer = call.route.post(&path, call.headers_for_rewrite(false), &body).await;
        if let Some(response) = answer.ok().filter(|response| response.status().is_success()) {
            self.enter_in_book(call, self.now(), &Ok(response));
        }
    }

    /// Why this request may not go to the secondary.
    async fn objection(
        &self,
        conversation: &Conversation,
        call: &Call,
        secondary: &Secondary,
    ) -> Option<String> {
        let (settings, folders) = (self.settings.get(), folders(conversation, call));
        let is_unknown = folders.is_empty();
        if blocking(move || folders.iter().any(|folder| settings.overflow.forbids(folder))).await {
            return Some(format!(
                "this folder forbids it (`overflow.exclude`, or a file {FORBIDDING_FILE})"
            ));
        }
        // Without hooks, Claude Code's request for a title comes before any that names the folder.
        let client =
            call.headers.get(USER_AGENT).is_some_and(|it| it.as_bytes().starts_with(b"claude-cli"));
        if is_unknown && call.class == Class::Side && client {
            return Some("the session's folder is not known yet".into());
        }
        if !secondary.is_native() && wire::secondary::needs_anthropic(call.history.request()) {
            return Some("only Anthropic can answer this request".into());
        }
        self.objection_to(secondary)
    }

    /// Why no request may go there now.
    pub(super) fn objection_to(&self, secondary: &Secondary) -> Option<String> {
        let overflow = &self.settings.get().overflow;
        let cap = overflow.daily_cap;
        match &self.ledger {
            _ if overflow.mode == Mode::Off => Some("it is turned off".into()),
            _ if secondary.is_free() => None,
            Err(error) => Some(format!("the daily cap cannot be kept without the ledger ({error})")),
            Ok(ledger) => (ledger.spent_today(self.now()).secondary >= cap.0).then(|| {
                format!("the daily cap of {cap} is spent (`pauseless config set overflow.daily_cap` raises it)")
            }),
        }
    }
}

/// Where the session works, by its hooks and by what Claude Code tells the model.
fn folders(conversation: &Conversation, call: &Call) -> Vec<PathBuf> {
    let state = conversation.lock();
    let by_hook =
        conversation.session(&state, |main| Some(main.record.client.as_ref()?.folder.clone()));
    let last_step = state.latest.clone().filter(|_| call.class == Class::Side);
    drop(state);
    let calls = [call].into_iter().chain(last_step.as_deref());
    let bodies = calls.map(|call| call.history.request().body().pieces());
    let named = bodies.flat_map(|pieces| {
        let texts = pieces.iter().filter_map(|piece| str::from_utf8(piece).ok());
        texts.flat_map(|text| text.split(FOLDER_LABEL).skip(1)).take(MAX_FOLDERS)
    });
    let named = named.filter_map(|rest| {
        let line = rest[..rest.floor_char_boundary(MAX_PATH_BYTES)].split("\\n").next()?;
        // The text ends with its line, or with its string.
        let quoted = format!("\"{line}\"");
        let folder: String =
            serde_json::Deserializer::from_str(&quoted).into_iter().next()?.ok()?;
        Some(PathBuf::from(folder.trim())).filter(|folder| folder.is_absolute())
    });
    by_hook.into_iter().chain(named).collect()
}

const FOLDER_LABEL: &str = "Primary working directory: ";
const MAX_FOLDERS: usize = 16;
const MAX_PATH_BYTES: usize = 4_096;

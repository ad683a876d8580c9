//! Choosing the model and the provider for a request.

use std::path::PathBuf;
use std::sync::Arc;

use client::overflow::Adapter;
use config::overflow::{Mode, Secondary};
use conversation::{Class, History};
use engine::overflow::{ReachedLimit, Reason, Selection};
use host::blocking;
use http::Method;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use wire::json;

use super::blocked::Blocked;
use super::failure::Failure;
use super::originals::Originals;
use super::send::ToSecondary;
use super::{Overflow, SecondaryClient, notices};
use crate::state::{ClientRequest, Diversion, Diverted, Origin};

impl Overflow {
    pub(super) async fn route(&self, origin: &Origin, skipped: &[String]) -> Option<Diverted> {
        let (settings, asked) = (self.core.settings.get(), &origin.call);
        let (id, model) = (&origin.conversation.id, asked.history.model());
        let adapter = self.app(origin).overflow().ok()?;
        let slot = adapter.slot();
        let secondary = settings.secondary(slot);
        let quota = || self.core.quotas.get(asked.account.credential);
        if settings.overflow.mode == Mode::On && secondary.is_some() && quota().is_none() {
            self.verify_credential(origin, adapter).await;
        }
        let selection =
            quota()?.limits.select(&settings.overflow, slot, &model, skipped, self.core.now());
        tracing::debug!(conversation = %id, %model, ?skipped, ?selection, "overflow");
        let reason = match selection {
            Selection::Plan if self.cooldowns.lock().avoids_plan(id, self.core.now()) => {
                Reason::Sealed
            }
            Selection::Plan => return None,
            Selection::Chain(other, limit) => {
                let call = Arc::new(self.divert(asked, other, None).await?);
                return Some(Diverted { call, reason: Reason::Limit(limit) });
            }
            Selection::Secondary(reason) => reason,
        };
        let secondary = secondary?;
        let folders = match self.check_request(origin, adapter, &secondary).await {
            Ok(folders) => folders,
            Err(blocked) => {
                tracing::debug!(conversation = %id, ?blocked, "overflow is blocked");
                self.notify_blocked(origin, &blocked, &reason);
                return None;
            }
        };
        let mut target = settings.overflow_target(&secondary, &model, asked.info.long_context);
        // The client's own API on a key serves the same model, and encrypts for another account.
        if adapter.fixed_url_setting().is_some() {
            target.model = asked.terms.model;
            self.record_visit(origin).await;
        }
        let other = target.id.clone();
        let originals = Originals::stored(&self.core.storage, id, &secondary, &other);
        let (app, primary, outlook) =
            (self.app(origin), &asked.route.upstream, notices::outlook(&reason));
        let handle = ToSecondary {
            overflow: self.this.clone(),
            client: SecondaryClient::new(
                (app, adapter),
                (secondary, target),
                primary,
                originals,
                outlook,
            ),
            folders,
            last_error: Default::default(),
        };
        Some(Diverted { call: Arc::new(self.divert(asked, other, Some(handle)).await?), reason })
    }

    /// The limit that the plan would answer this request with, as far as is known.
    pub(super) fn limit_on(&self, origin: &Origin) -> Option<ReachedLimit> {
        let quota = self.core.quotas.get(origin.call.account.credential)?;
        quota.limits.on(&origin.call.history.model(), self.core.now()).cloned()
    }

    /// Makes the same request for another model.
    async fn divert(
        &self,
        asked: &Arc<ClientRequest>,
        model: String,
        handle: Option<ToSecondary>,
    ) -> Option<ClientRequest> {
        let (source, adapter) = (asked.clone(), handle.as_ref().map(|it| it.client.adapter));
        // This copies the whole body.
        let history = blocking(move || {
            let mut splice = source.history.splice();
            splice.keep(0..source.history.message_count());
            splice.set("model", Some(json::quote(&model)));
            adapter.inspect(|it| it.fit(&mut splice, &source.info));
            History::read(source.api(), splice.finish().joined(), Some(&source.history)).ok()
        });
        let history = history.await?;
        let mut headers = asked.headers.clone();
        headers.remove(CONTENT_ENCODING);
        let accounts = &self.core.accounts;
        let mut account = accounts.identify(
            asked.api().spec(),
            &asked.route.upstream,
            &headers,
            &history,
            &asked.info,
        );
        if let Some(ToSecondary { client, .. }) = &handle {
            account = accounts.elsewhere(account, (&client.secondary, client.target.model.window));
        }
        let terms = match &handle {
            Some(ToSecondary { client, .. }) => {
                asked.terms.at_secondary(client.target.model, &client.secondary.url, asked.api())
            }
            None => {
                let models = &self.core.settings.get().models;
                asked.terms.with_model(models.get(&history.model(), asked.info.long_context))
            }
        };
        Some(ClientRequest {
            organisation: Default::default(),
            dialect: asked.dialect,
            terms,
            route: asked.route.clone(),
            path: asked.path.clone(),
            headers,
            original: history.request().body().into(),
            history,
            info: asked.info.clone(),
            account,
            diverted: true,
            diversion: handle.map(|handle| Arc::new(handle) as Arc<dyn Diversion>),
        })
    }

    /// Forced overflow never reaches the upstream, so a free request checks the credential.
    async fn verify_credential(&self, origin: &Origin, adapter: &dyn Adapter) {
        let call = &origin.call;
        let (method, path, mut request) =
            adapter.credential_check(&call.path, &call.headers, &call.history.model());
        request.headers.remove(CONTENT_LENGTH);
        let response = match method {
            Method::POST => call.route.post(&path, request.headers, &request.body).await,
            method => call.route.send(method, &path, request.headers, None).await,
        };
        if let Some(response) = response.ok().filter(|response| response.status().is_success()) {
            call.track_quota(&self.core, self.core.now(), &Ok(response));
        }
    }

    /// Whether this request may go to the secondary. Returns the folders that its session works in.
    async fn check_request(
        &self,
        origin: &Origin,
        adapter: &'static dyn Adapter,
        secondary: &Secondary,
    ) -> Result<Arc<[PathBuf]>, Blocked> {
        let (call, by_hook) = (origin.call.clone(), origin.folder.clone());
        let latest_step = origin.latest_step.clone();
        let target = secondary.clone();
        // This scans the whole body.
        let read = blocking(move || {
            let mut folders = call.dialect().working_folders(&call.history);
            folders.extend(by_hook);
            if call.info.class == Class::Side {
                folders.extend(
                    latest_step
                        .iter()
                        .flat_map(|step| step.dialect().working_folders(&step.history)),
                );
            }
            (Arc::from(folders), adapter.needs_plan(&target, &call.history, &call.info))
        });
        let (folders, needs_plan) = read.await;
        self.check_folders(&folders).await?;
        // Without hooks, a client asks for a title before any request names the folder.
        let is_client = origin.call.dialect().is_sender(&origin.call.headers);
        if folders.is_empty() && origin.call.info.class == Class::Side && is_client {
            return Err(Blocked::UnknownFolder);
        }
        if let Some(reason) = needs_plan {
            return Err(Blocked::NeedsPlan(reason));
        }
        self.check_available(secondary)?;
        let (id, class) = (&origin.conversation.id, origin.call.info.class);
        if let Some(failure) = self.cooldowns.lock().of_secondary(id, class, self.core.now()) {
            return Err(Blocked::Failed(failure.to_owned()));
        }
        // The key is read now, since a slow keychain must not hold up a stream that is open.
        let key = self.key(secondary).await;
        key.map(|_| folders).map_err(|problem| {
            self.last_errors.record(secondary, &Failure::permanent(&problem));
            Blocked::Failed(problem)
        })
    }

    /// Whether a session that works in these folders may go to the secondary.
    pub(super) async fn check_folders(&self, folders: &Arc<[PathBuf]>) -> Result<(), Blocked> {
        let (settings, folders) = (self.core.settings.get(), folders.clone());
        // An unknown folder may be one of the excluded folders.
        if folders.is_empty() && !settings.overflow.exclude.is_empty() {
            return Err(Blocked::UnknownFolder);
        }
        if blocking(move || folders.iter().any(|folder| settings.overflow.forbids(folder))).await {
            return Err(Blocked::Excluded);
        }
        Ok(())
    }

    /// Whether any request may go to the secondary now.
    pub(super) fn check_available(&self, secondary: &Secondary) -> Result<(), Blocked> {
        if self.core.settings.get().overflow.mode == Mode::Off {
            return Err(Blocked::Off);
        }
        self.check_cap(secondary)
    }

    /// The cap fails closed: spending that is not known counts as too much.
    pub(super) fn check_cap(&self, secondary: &Secondary) -> Result<(), Blocked> {
        let cap = self.core.settings.get().overflow.daily_cap;
        if !secondary.is_free() && self.spent_today().ok_or(Blocked::UnknownSpending)? >= cap.0 {
            return Err(Blocked::CapSpent(cap));
        }
        Ok(())
    }

    /// Dollars spent on the secondary today. `None` while the ledger cannot say.
    pub(super) fn spent_today(&self) -> Option<f64> {
        Some(self.core.storage.costs.spent_today(self.core.now())?.secondary)
    }
}

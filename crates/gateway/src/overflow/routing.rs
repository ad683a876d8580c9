//! Choosing a request's destination.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use claude::secondary::diverting;
use config::overflow::{FORBIDDING_FILE, Mode, Secondary, Target};
use config::units::Dollars;
use conversation::{Class, History};
use engine::overflow::Destination;
use host::blocking;
use http::header::CONTENT_ENCODING;
use wire::json;

use super::client::ToSecondary;
use super::{Overflow, SecondaryClient, notices};
use crate::state::{ClientRequest, Diversion, Diverted, Origin};

/// Why a request may not go to the secondary.
#[derive(Debug, thiserror::Error)]
pub(super) enum Blocked {
    #[error("it is turned off")]
    Off,
    #[error("this folder forbids it (`overflow.exclude`, or a file {FORBIDDING_FILE})")]
    Excluded,
    #[error("the session's folder is not known, and may be one that forbids it")]
    UnknownFolder,
    #[error("only Anthropic can answer this request")]
    NeedsAnthropic,
    #[error(
        "the daily cap cannot be kept while the ledger cannot be read (`pauseless status` says why)"
    )]
    UnknownSpending,
    #[error("the daily cap of {0} is spent (`pauseless config set overflow.daily_cap` raises it)")]
    CapSpent(Dollars),
}

impl Overflow {
    pub(super) async fn route(&self, origin: &Origin, skipped: &[String]) -> Option<Diverted> {
        let (settings, asked) = (self.core.settings.get(), &origin.call);
        let (id, model) = (&origin.conversation.id, asked.history.model());
        let quota = || self.core.quotas.get(asked.account.credential);
        if settings.overflow.mode == Mode::On && quota().is_none() {
            self.verify_credential(asked).await;
        }
        let destination =
            quota()?.limits.route(&settings.overflow, &model, skipped, self.core.now());
        tracing::debug!(conversation = %id, %model, ?skipped, ?destination, "overflow");
        let (call, limit) = match destination {
            Destination::Plan => return None,
            Destination::Chain(other, limit) => {
                (self.divert(asked, other, None).await?, Some(limit))
            }
            Destination::Secondary(limit) => {
                let secondary = settings.overflow.secondary()?;
                let folders = match self.check_request(origin, &secondary).await {
                    Ok(folders) => folders,
                    Err(reason) => {
                        tracing::debug!(conversation = %id, ?reason, "overflow is blocked");
                        self.notify_blocked(origin, &reason, limit.as_ref());
                        return None;
                    }
                };
                let target = settings.overflow_target(&secondary, &model, asked.info.long_context);
                let other = target.id.clone();
                let handle = ToSecondary {
                    overflow: self.this.clone(),
                    client: self.client(origin, secondary, target),
                    folders,
                    outlook: notices::outlook(limit.as_ref()),
                };
                (self.divert(asked, other, Some(handle)).await?, limit)
            }
        };
        Some(Diverted { call: Arc::new(call), limit })
    }

    /// The conversation's client for this model: the one in use, if there is one.
    fn client(
        &self,
        origin: &Origin,
        secondary: Secondary,
        target: Target,
    ) -> Arc<SecondaryClient> {
        let key = (origin.conversation.id.clone(), target.id.clone());
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(&key).and_then(Weak::upgrade)
            && client.secondary == secondary
            && client.target == target
        {
            return client;
        }
        let client = SecondaryClient::new(secondary, target, &origin.call.route.upstream);
        clients.retain(|_, client| client.strong_count() > 0);
        clients.insert(key, Arc::downgrade(&client));
        client
    }

    /// The same request, for another model.
    async fn divert(
        &self,
        asked: &Arc<ClientRequest>,
        model: String,
        handle: Option<ToSecondary>,
    ) -> Option<ClientRequest> {
        let source = asked.clone();
        // This copies the whole body.
        let history = blocking(move || {
            let mut splice = source.history.splice();
            splice.keep(0..source.history.message_count());
            splice.set("model", Some(json::quote(&model)));
            History::read(source.dialect(), splice.finish().joined(), Some(&source.history)).ok()
        });
        let history = history.await?;
        let mut headers = asked.headers.clone();
        headers.remove(CONTENT_ENCODING);
        let accounts = &self.core.accounts;
        let mut account = accounts.identify(&asked.route.upstream, &headers, &history, &asked.info);
        if let Some(ToSecondary { client, .. }) = &handle {
            account = accounts.elsewhere(account, (&client.secondary, client.target.model.window));
        }
        let terms = match &handle {
            Some(ToSecondary { client, .. }) => {
                asked.terms.at_secondary(client.target.model, &client.secondary.url, &history)
            }
            None => {
                let models = &self.core.settings.get().models;
                asked.terms.with_model(models.get(&history.model(), asked.info.long_context))
            }
        };
        Some(ClientRequest {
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

    /// Forced overflow never reaches the upstream, so a free token count checks the credential.
    async fn verify_credential(&self, call: &ClientRequest) {
        let (path, request) =
            diverting::credential_check(&call.path, &call.headers, &call.history.model());
        if let Ok(response) = call.route.post(&path, request.headers, &request.body).await
            && response.status().is_success()
        {
            self.core.quotas.track(&self.core, call, self.core.now(), &Ok(response));
        }
    }

    /// Whether this request may go to the secondary. Returns the folders that its session works in.
    async fn check_request(
        &self,
        origin: &Origin,
        secondary: &Secondary,
    ) -> Result<Arc<[PathBuf]>, Blocked> {
        let (call, by_hook) = (origin.call.clone(), origin.folder.clone());
        let (latest_step, is_native) = (origin.latest_step.clone(), secondary.is_native());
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
            (
                Arc::from(folders),
                !is_native && claude::secondary::needs_anthropic(call.history.request()),
            )
        });
        let (folders, needs_anthropic) = read.await;
        self.check_folders(&folders).await?;
        // Without hooks, Claude Code asks for a title before any request names the folder.
        let is_claude = diverting::is_from_claude_code(&origin.call.headers);
        if folders.is_empty() && origin.call.info.class == Class::Side && is_claude {
            return Err(Blocked::UnknownFolder);
        }
        if needs_anthropic {
            return Err(Blocked::NeedsAnthropic);
        }
        self.check_available(secondary).map(|()| folders)
    }

    /// Whether a session that works in these folders may go to the secondary.
    pub(super) async fn check_folders(&self, folders: &Arc<[PathBuf]>) -> Result<(), Blocked> {
        let (settings, folders) = (self.core.settings.get(), folders.clone());
        // It may be one of the excluded ones.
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
        Some(self.core.storage.spent_today(self.core.now())?.secondary)
    }
}

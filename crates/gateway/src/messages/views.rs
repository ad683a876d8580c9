//! Choosing the view for a request, and writing new ones.

use std::sync::Arc;

use conversation::view::{Carry, CarryLimits, Layout, Script};
use conversation::{BYTES_PER_TOKEN, Class};
use engine::catalog::{Match, Placed, Reason, State as Standing, View};
use engine::ladder::Choice;
use engine::policy::{Verdict, soft_limit};

use super::{Call, Rewrite};
use crate::state::{Conversation, State};
use crate::{Gateway, blocking};

impl Gateway {
    /// The view in force for this history, and the one to send it in.
    pub(super) async fn choose_view(
        &self,
        conversation: &Conversation,
        call: &Arc<Call>,
    ) -> (Rewrite, Rewrite) {
        let _one_at_a_time = conversation.choosing.lock().await;
        let in_force = self.view_in_force(conversation, call).await;
        let change = match call.info.class {
            Class::Step { .. } => self.wanted_change(conversation, call, &in_force),
            _ => None,
        };
        let remade = in_force.placed.as_ref().filter(|_| !in_force.script.suits(&call.history));
        let remade = remade.map(|it| Choice {
            signed: in_force.script.signed,
            ..Choice::text(it.base.clone(), it.view.reason)
        });
        let chosen = match change.or(remade) {
            Some(choice) => self.adopt(conversation, call, choice).await,
            None => None,
        };
        (in_force.clone(), chosen.unwrap_or(in_force))
    }

    async fn view_in_force(&self, conversation: &Conversation, call: &Call) -> Rewrite {
        let storage = self.storage.clone();
        loop {
            let placed = {
                let state = conversation.lock();
                let placed = storage.catalog.lock().in_force(&call.history, &state.record.trail);
                let Some(placed) = placed else { return Rewrite::default() };
                let last = state.answered.as_ref().map(|last| &last.rewrite);
                if let Some(last) = last.filter(|last| last.serial() == placed.view.serial) {
                    return Rewrite { placed: Some(placed), script: last.script.clone() };
                }
                placed
            };
            let (database, key) = (storage.clone(), placed.view.key);
            match blocking(move || database.script(key)).await {
                Ok(Some(script)) => return Rewrite { placed: Some(placed), script },
                _ => storage.catalog.lock().remove(key),
            }
        }
    }

    /// A swap if a summary is ready, or the restore that the user asked for.
    fn wanted_change(
        &self,
        conversation: &Conversation,
        call: &Call,
        in_force: &Rewrite,
    ) -> Option<Choice> {
        let state = conversation.lock();
        let restore = state.record.restore.unwrap_or(0);
        let newer = self.storage.catalog.lock().newer(&call.history, in_force.placed.as_ref());
        let ready = newer.into_iter().find(|(found, standing)| {
            let own = state.record.waiting == Some(found.checkpoint.key);
            let policy =
                || state.record.policy.verdict(self.now(), &self.rules(conversation, &state));
            found.checkpoint.serial > restore
                && match standing {
                    Standing::Active => own || !self.is_off(conversation, &state),
                    Standing::Held => own && policy() == Verdict::Apply,
                    Standing::Declined => false,
                }
        });
        if let Some((base, _)) = ready {
            let forms = self.accounts.lessons(call.account).forms(self.now());
            return Some(Choice::swap(&call.history, base, in_force.placed.as_ref(), forms));
        }
        let base = in_force.base().filter(|_| in_force.serial() < restore)?;
        let (target, _) = self.restore_target(conversation, &state, call, base)?;
        Some(Choice::text(target, Reason::Restore))
    }

    /// The earliest view that leaves room to go on in, and its size in tokens.
    pub(crate) fn restore_target(
        &self,
        conversation: &Conversation,
        state: &State,
        call: &Call,
        from: &Match,
    ) -> Option<(Option<Match>, u64)> {
        let room = soft_limit(self.limit(conversation, state, call));
        self.earlier_views(state, call, from).take_while(|(_, tokens)| *tokens < room).last()
    }

    /// The checkpoints before `from` and then the full history, each with its size in tokens.
    pub(super) fn earlier_views(
        &self,
        state: &State,
        call: &Call,
        from: &Match,
    ) -> impl Iterator<Item = (Option<Match>, u64)> + use<> {
        let history = &call.history;
        let storage = self.storage.clone();
        let catalog = storage.catalog.lock();
        let earlier = catalog.matches(history).filter(|found| found.cut < from.cut);
        let sized = earlier.map(Some).chain([None]).map(|base| {
            let (cut, lead) =
                base.as_ref().map_or((0, 0), |it| (it.cut, it.checkpoint.lead_tokens));
            let weight = history.head_weight() + history.weight(cut..history.message_count());
            (base, lead + (weight as f64 * tokens_per_weight(state)) as u64)
        });
        sized.collect::<Vec<_>>().into_iter()
    }

    /// Writes a view that begins with this request. For a step of the conversation it is stored
    /// before it is used; a request on the side leaves no trace. `None` if the summary is gone.
    pub(super) async fn adopt(
        &self,
        conversation: &Conversation,
        call: &Arc<Call>,
        choice: Choice,
    ) -> Option<Rewrite> {
        if !matches!(call.info.class, Class::Step { .. }) {
            // The signed form would put the carried state after the question.
            return self.draft(call, Choice::text(choice.base, choice.reason)).await;
        }
        let rewrite = self.draft(call, choice).await?;
        self.put_view(conversation, call, &rewrite).await;
        Some(rewrite)
    }

    /// Writes a view without storing it.
    pub(crate) async fn draft(&self, call: &Arc<Call>, choice: Choice) -> Option<Rewrite> {
        let (storage, call, budget) = (self.storage.clone(), call.clone(), self.budget(call));
        blocking(move || {
            let Choice { base, signed, drop_thinking, reason } = choice;
            let history = &call.history;
            let script = match &base {
                None => Script::default(),
                Some(Match { checkpoint, cut }) => {
                    let Ok(Some(summary)) = storage.summary(checkpoint.key) else {
                        storage.catalog.lock().remove(checkpoint.key);
                        return None;
                    };
                    history.dialect().script(history, *cut, &summary, signed, &budget)
                }
            };
            let checkpoint = base.as_ref().map(|base| base.checkpoint.key);
            let serial = storage.catalog.lock().next_serial();
            let view = Arc::new(View::new(history, serial, checkpoint, drop_thinking, reason));
            let cut = base.as_ref().map_or(0, |base| base.cut);
            let layout = Layout { cut, place: history.message_count(), drop_thinking };
            Some(Rewrite { placed: Some(Placed { view, base, layout }), script: Arc::new(script) })
        })
        .await
    }

    /// Makes `rewrite` the view in force for this request, in place of any that was tried for it.
    pub(super) async fn put_view(
        &self,
        conversation: &Conversation,
        call: &Call,
        rewrite: &Rewrite,
    ) {
        let (storage, place, script) =
            (self.storage.clone(), call.history.end(), rewrite.script.clone());
        let view = rewrite.placed.as_ref().map(|placed| placed.view.clone());
        let key = view.as_ref().map(|view| view.key);
        let new = view.filter(|it| it.place == place && !storage.catalog.lock().has_view(it));
        let tried = call.stored_view.lock().take_if(|tried| Some(*tried) != key);
        if new.is_some() {
            *call.stored_view.lock() = key;
        }
        // A branch that has gone on without this view must still know that after a crash.
        for other in self.conversations.all() {
            if other.lock().record.trail.has(place) {
                self.save(&other).await;
            }
        }
        let session = conversation.id.session.clone();
        blocking(move || {
            if let Some(view) = new {
                storage.add_view(&session, view, &script);
            }
            if let Some(tried) = tried {
                storage.remove_view(tried);
            }
        })
        .await;
    }

    pub(crate) fn budget(&self, call: &Call) -> Carry {
        let verbatim = self.settings.get().compaction.verbatim.0;
        let limits = CarryLimits { verbatim, window: self.model(call).window };
        Carry { seal_key: self.token.map(Into::into), ..limits.into() }
    }
}

/// How the conversation's weight has been counted by the API.
fn tokens_per_weight(state: &State) -> f64 {
    state.answered.as_ref().map_or(1.0 / BYTES_PER_TOKEN as f64, |last| {
        let history = &last.call.history;
        last.tokens as f64 / last.rewrite.weight(history, history.message_count()).max(1) as f64
    })
}

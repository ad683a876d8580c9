//! Giving a conversation's machine the settings, the session's facts and the shared state.

use engine::learned::stable_hash;
use engine::machine::{Context, SessionFacts, Status};
use engine::policy::Rules;

use super::conversation::State;
use super::{Conversation, Core, Machine};

impl Conversation {
    pub fn status(&self, core: &Core) -> Status {
        self.inspect_machine(core, Machine::status)
    }

    pub fn inspect_machine<T>(&self, core: &Core, read: impl FnOnce(&Machine, &Context) -> T) -> T {
        self.in_context(core, |state, cx| read(&state.machine, cx))
    }

    /// Gives the machine an input. Only `effects::drive` may call this, or the effects would wait.
    pub fn with_machine<T>(
        &self,
        core: &Core,
        input: impl FnOnce(&mut Machine, &mut Context) -> T,
    ) -> T {
        self.in_context(core, |state, cx| {
            state.is_unsaved = true;
            input(&mut state.machine, cx)
        })
    }

    /// The one place where locks nest: the conversation's, then the catalog's, then the quirks'.
    fn in_context<T>(&self, core: &Core, work: impl FnOnce(&mut State, &mut Context) -> T) -> T {
        let _span = tracing::debug_span!("conversation", id = %self.id).entered();
        let (rules, mut session) = (Rules::from(&*core.settings.get()), self.session_facts(core));
        let state = &mut *self.lock();
        session.off |= !state.revision.is_loaded();
        let (catalog, quirks) =
            (&mut *core.storage.checkpoints.catalog(), &mut *core.accounts.quirks());
        work(state, &mut Context { now: core.now(), rules, session, catalog, quirks })
    }

    fn session_facts(&self, core: &Core) -> SessionFacts {
        let gateway = SessionFacts {
            is_subagent: self.id.agent.is_some(),
            is_own_fork: core.own_forks.contains(&self.id.session),
            is_forgotten: core.storage.choices.is_forgotten(&self.id.session),
            can_store: core.storage.fault().is_none(),
            stopping: core.stopping.is_cancelled(),
            ..SessionFacts::default()
        };
        let mut folders = self.session.folders();
        // A worktree that has been removed no longer says which repository it belonged to.
        folders.extend(self.session.lock().record.repository.clone());
        let is_excluded = folders.iter().any(|at| core.settings.excludes(at));
        let shared = self.session.lock();
        let (record, client) = (&shared.record, shared.record.client.as_ref());
        SessionFacts {
            open: record.open,
            off: record.off || shared.load_failed || is_excluded,
            has_pins: !record.pins.list().is_empty(),
            attended: client.is_some_and(|client| client.attended),
            client_compacts: client.is_some_and(|client| !client.compaction_off),
            client_defers: client.is_some_and(|client| client.limits.can_defer),
            folder: stable_hash(client.map(|client| &client.folder)),
            client_sends_when_blocked: client.is_some_and(|client| client.sends_when_blocked),
            idle_compaction: client.is_none_or(|client| !client.idle_compaction_off),
            can_run_hooks: shared.hooks.can_run(&self.id),
            idle_floor: client.and_then(|client| client.idle_floor),
            ..gateway
        }
    }
}

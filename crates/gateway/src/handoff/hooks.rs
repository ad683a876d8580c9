//! Following a session through its hooks.

use client::ClientApp;
use config::checkout::Checkout;
use control::handoff::{HandoffContext, State};
use control::hook::{Call, ClientFacts, HookEvent, HookResponse, StartSource};
use control::session::Label;
use handoff::{ClientProcess, File, Git};
use host::blocking;

use super::Handoffs;
use super::record::{JobRecord, open_job};

impl Handoffs {
    /// Call this for every hook before the core handles it, since the core drops a session's last
    /// request when the session ends.
    pub async fn on_hook(&self, call: &Call, reply: &mut HookResponse) {
        self.jobs.load().await;
        let is_end = matches!(call.event, HookEvent::End { .. });
        let (core, session) = (&self.core, &call.session);
        let context = match &call.handoff {
            Some(context)
                if !core.own_forks.contains(session)
                    && !core.storage.choices.is_forgotten(session) =>
            {
                context
            }
            _ => return self.count_or_close(call),
        };
        let own = self.update_job(session, self.caller(call), &call.client, context, is_end).await;
        let offer = self.offer(self.caller(call), context, Some(&own)).await;
        self.count_or_close(call);
        // The credential is shared only after the job is closed. A gateway that has just started
        // has seen no request of this session, so the session's own job may need it.
        self.share_credential(&offer);
        match &call.event {
            event if event.is_fresh_start() => self.announce_pending(&own, reply).await,
            HookEvent::Prompt | HookEvent::ToolDone { in_subagent: false } => {
                self.deliver_written(&own, reply).await;
            }
            _ => {}
        }
    }

    /// Brings the session's job up to date, or opens one. Returns a copy of it.
    pub(super) async fn update_job(
        &self,
        session: &str,
        app: &dyn ClientApp,
        facts: &ClientFacts,
        context: &HandoffContext,
        is_end: bool,
    ) -> JobRecord {
        let known = self.jobs.select(|record| record.is_open_for(session)).pop();
        let (repository, branch) = match &known {
            // The session's branch is the one that it worked on, whatever is checked out at its end.
            Some(JobRecord { job, .. }) if is_end => (job.repository.clone(), job.branch.clone()),
            _ => {
                let git = Git::new(&context.repository, &context.environment.plain);
                (context.repository.clone(), git.branch().await)
            }
        };
        let main = known.as_ref().filter(|it| it.job.repository == repository);
        let main = match main.and_then(|record| record.job.label.repository.clone()) {
            Some(main) => main,
            None => {
                let root = repository.clone();
                blocking(move || Checkout::of(&root).repository).await
            }
        };
        let client = match (known.and_then(|record| record.client), facts.pid) {
            (Some(client), Some(pid)) if client.pid == pid => Some(client),
            (_, Some(pid)) => blocking(move || ClientProcess::find(pid)).await,
            (_, None) => None,
        };
        let last_request = self.last_request(session);
        self.drain_closed_sessions();

        let mut jobs = self.jobs.lock();
        let record = open_job(&mut jobs, session);
        record.job.repository = repository;
        record.job.branch = branch;
        record.job.updated = self.core.now();
        record.job.label = Label { client: app.id().into(), ..Label::new(session, Some(main)) };
        record.transcript = facts.transcript.clone().or(record.transcript.take());
        record.launch.clone_from(&context.launch);
        record.attended = facts.attended;
        record.client = client;
        record.variables = context.environment.plain.clone();
        record.record_custom_headers(&context.environment);
        if let Some(call) = last_request {
            record.record_request(app, &call);
        }
        record.clone()
    }

    fn caller(&self, call: &Call) -> &'static dyn ClientApp {
        self.core.clients.find(Some(&call.client_id))
    }

    /// Counts a prompt, and closes the jobs whose session this hook shows to be over.
    fn count_or_close(&self, call: &Call) {
        let is_end = matches!(call.event, HookEvent::End { .. });
        let mut jobs = self.jobs.lock();
        let left = self.left_by_switch(call, &jobs);
        for record in jobs.iter_mut().filter(|record| record.job.state == State::Open) {
            let same_session = record.job.session == call.session;
            if same_session && !is_end {
                record.prompts += u32::from(call.event == HookEvent::Prompt);
            } else if same_session || left.contains(&record.job.id) {
                record.close(self.core.now());
            } else {
                continue;
            }
            self.wake_watch.notify_one();
        }
    }

    /// Finds the jobs of sessions that the client has left for another one without an end hook.
    fn left_by_switch(&self, call: &Call, jobs: &[JobRecord]) -> Vec<i64> {
        let HookEvent::Start { source } = call.event else { return Vec::new() };
        let others = jobs.iter().filter(|record| {
            record.job.state == State::Open
                && record.job.session != call.session
                && record.client.as_ref().is_some_and(|client| Some(client.pid) == call.client.pid)
        });
        match (source, self.caller(call).spec().shares_process) {
            (StartSource::Clear | StartSource::Resume, false) => {
                others.map(|it| it.job.id).collect()
            }
            // After `/clear`, the old session's end is reported only a minute later. The session
            // that was last used here is taken to be it, and a wrong guess only brings a handoff
            // forward.
            (StartSource::Clear, true) => {
                let root = call.handoff.as_ref().map(|context| &context.repository);
                let here = others.filter(|record| Some(&record.job.repository) == root);
                here.max_by_key(|it| it.job.updated).map(|it| it.job.id).into_iter().collect()
            }
            _ => Vec::new(),
        }
    }

    /// Tells a new session of the handoffs for its branch that are not written yet.
    async fn announce_pending(&self, own: &JobRecord, reply: &mut HookResponse) {
        self.sweep().await;
        let pending = self.jobs.select(|JobRecord { job, .. }| {
            job.state.is_pending()
                && job.repository == own.job.repository
                && job.branch == own.job.branch
        });
        if pending.is_empty() {
            return;
        }
        for record in &pending {
            // The client's stored login may have been renewed for the new session, so it is tried
            // again.
            let client = self.client_of(record);
            let is_renewed =
                client.spec().login_variable.is_none() && client.id() == own.job.label.client;
            // The handoff is needed now, so a job that has failed does not wait out its backoff.
            self.jobs.update(record.job.id, |record| {
                record.job.retry = None;
                record.runtime.stored_login_refused &= !is_renewed;
            });
        }
        self.wake_writer.notify_one();
        let awaits = pending.iter().map(|record| record.job.id).collect();
        self.jobs.update(own.job.id, |record| record.awaits = awaits);
        reply.context = Some(COMING.into());
        reply.notices.push(
            "the last session's handoff is still to come; the model gets it when it lands".into(),
        );
    }

    /// Gives the session the announced sections that are in the file by now, committed or not.
    async fn deliver_written(&self, own: &JobRecord, reply: &mut HookResponse) {
        if own.awaits.is_empty() {
            return;
        }
        let awaited = self.jobs.select(|record| own.awaits.contains(&record.job.id));
        let (written, pending) = blocking(move || {
            let (mut written, mut pending) = (Vec::new(), Vec::new());
            for JobRecord { job, section_id, .. } in awaited {
                match File::open(&job.repository).and_then(|file| file.section(&section_id)) {
                    Ok(Some(section)) => written.push(section),
                    _ if job.state.is_pending() => pending.push(job.id),
                    _ => {}
                }
            }
            (written, pending)
        })
        .await;
        // Tools run in parallel, so only the first of their hooks delivers the section.
        let is_first = self.jobs.update(own.job.id, |record| {
            let is_first = record.awaits == own.awaits;
            if is_first {
                record.awaits.retain(|id| pending.contains(id));
            }
            is_first
        });
        if is_first != Some(true) {
            return;
        }
        if !written.is_empty() {
            reply.context = Some(handoff::brief_late(&written));
            reply.notices.push("the model now has the last session's handoff".into());
        } else if pending.is_empty() {
            reply.context = Some(NOT_COMING.into());
            let notice = "no handoff was written: `pauseless handoff status` says why";
            reply.notices.push(notice.into());
        }
    }
}

const COMING: &str = "A newer handoff for this branch is being written, by a session that has ended, \
    so what follows may be out of date. Do not wait for it: you get it with a later prompt or tool result.";
const NOT_COMING: &str =
    "The newer handoff that was announced could not be written. Go by the code.";

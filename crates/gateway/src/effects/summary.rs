//! Running one summary job: its requests, and storing what they give.

use std::ops::ControlFlow;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use conversation::carry::Budget;
use conversation::summary::Length;
use conversation::summary::findings::Earlier;
use conversation::view::{Carry, Layout, Summary, ViewedRequest};
use conversation::{Reply, StopReason, SummaryRequest, Unusable};
use engine::catalog::Checkpoint;
use engine::machine::{
    Context, Draft, JobEvent, JobId, JobStep, SummaryFailure, SummaryPlan, SummaryView,
};
use futures_util::FutureExt;
use host::blocking;
use store::ledger::{Entry, Kind};

use super::own_request::OwnRequest;
use super::{session_tasks, views};
use crate::state::{ClientRequest, Conversation, Core, Machine};

pub(super) async fn run(core: Arc<Core>, conversation: Arc<Conversation>, id: JobId) {
    let mut job = Job { core, conversation, id, summary: None, last_calls: Vec::new() };
    if AssertUnwindSafe(job.run()).catch_unwind().await.is_err() {
        job.conversation.lock().machine.abandon_job(id);
        // An empty input has the effects of abandoning the job carried out.
        job.drive(|_, _| {});
    }
}

struct Job {
    core: Arc<Core>,
    conversation: Arc<Conversation>,
    id: JobId,
    /// The summary that the job's last request gave.
    summary: Option<Summary>,
    /// The names of the tools that the model called in its last reply, in place of a summary.
    last_calls: Vec<String>,
}

impl Job {
    /// Carries out the machine's steps. A newer step cancels the one that is being carried out.
    async fn run(&mut self) {
        let (core, conversation, id) = (self.core.clone(), self.conversation.clone(), self.id);
        let poll =
            || match super::drive(&core, &conversation, |machine, cx| machine.poll_job(id, cx)) {
                JobStep::Wait => None,
                step => Some(step),
            };
        let report = |event| {
            super::drive(&core, &conversation, |machine, cx| {
                machine.handle_job_event(id, event, cx)
            });
            JobStep::Wait
        };
        // The job keeps both to its end, so that a request which waits for the server finds the
        // summary stored.
        let (mut _slot, mut _server) = (None, None);
        let mut step = JobStep::Wait;
        loop {
            let newer = conversation.wait_for(poll);
            step = match step {
                JobStep::Wait => newer.await,
                JobStep::RunHooks { trigger, focus } => {
                    session_tasks::before_summary(&core, &conversation, id, trigger, focus);
                    JobStep::Wait
                }
                JobStep::AcquireSlot => tokio::select! {
                    // A free slot is taken even by a job that would go on without one.
                    biased;
                    slot = core.summary_slots.acquire() => {
                        _slot = slot.ok();
                        report(JobEvent::SlotAcquired)
                    }
                    step = newer => step,
                },
                JobStep::AcquireServer(served) => match core.server_locks.of(served) {
                    Some(lock) => tokio::select! {
                        guard = lock.write_owned() => {
                            _server = Some(guard);
                            report(JobEvent::ServerAcquired)
                        }
                        step = newer => step,
                    },
                    None => report(JobEvent::ServerAcquired),
                },
                JobStep::Ask(plan) => tokio::select! {
                    result = self.ask(plan) => {
                        self.drive(|machine, cx| machine.handle_summary(id, result, cx))
                    }
                    step = newer => step,
                },
                JobStep::Store(checkpoint) => {
                    let result = self.store(checkpoint).await;
                    return self.drive(|machine, cx| machine.handle_stored(id, result, cx));
                }
                JobStep::Done => return,
            }
        }
    }

    async fn ask(
        &mut self,
        plan: SummaryPlan<Arc<ClientRequest>>,
    ) -> Result<Draft, SummaryFailure> {
        let (request, count, signed) = (plan.request.clone(), plan.count, plan.signed);
        let (length, is_trial) = (Length::new(plan.window, plan.tokens), signed && plan.is_trial);
        let workspace = session_tasks::read_workspace(&self.conversation).await;
        let settings = self.core.settings.get();
        let carry = request.carry(&self.core, &self.conversation.session);
        let earlier = self.earlier_findings(&plan, carry.clone()).await;
        let kept = earlier.kept.clone();
        let (layout, inserted) = match plan.view {
            SummaryView::Sent(view) => (view.layout(), view.inserted),
            SummaryView::Text(base) => {
                let cut = base.as_ref().map_or(0, |base| base.cut);
                let carry = Carry { workspace: workspace.clone(), ..carry.clone() };
                let inserted = views::write(&self.core, &request, base, false, carry).await;
                let gone = || SummaryFailure::Storage("the summary before it is gone".into());
                let layout = Layout { cut, start_index: count, drop_thinking: true };
                (layout, inserted.ok_or_else(gone)?)
            }
        };
        let refused_calls = if plan.refuse_calls { self.last_calls.clone() } else { Vec::new() };
        let mut outbound = blocking(move || {
            let ClientRequest { dialect, headers, history, .. } = &*plan.request;
            let viewed = ViewedRequest { headers, history, inserted: &inserted, layout, count };
            let ask = SummaryRequest {
                signed,
                focus: plan.focus.as_deref(),
                clip_bytes: plan.max_text_bytes,
                drop_optional_fields: plan.omit_optional_fields,
                refused_calls: &refused_calls,
                alternate_roles: plan.alternate_roles,
                stresses_form: plan.stresses_form,
                earlier: Some(&earlier),
                length,
                standing_instructions: &settings.compaction.instructions,
                hook_instructions: &plan.hook_instructions,
                project_instructions: &dialect.project_instructions(history, workspace.as_ref()),
            };
            dialect.api().summary_request(viewed, ask)
        })
        .await;

        // The turn's token leads the request to the backend that has the turn's cache.
        let token = self.conversation.lock().turn_token.clone();
        let token = token.filter(|(account, _)| *account == request.account.id().key);
        if let Some((name, (_, token))) = request.api().spec().turn_header.zip(token) {
            outbound.headers.insert(name, token);
        }

        let trigger = Some(plan.trigger);
        let entry = Entry { kind: Kind::Summary, trigger, is_failed: true, ..Entry::default() };
        let mut own = OwnRequest::new(&self.core, &self.conversation, &request, entry);
        let began = std::sync::Once::new();
        let is_ignored =
            |reply: &Reply| is_trial && reply.compaction.is_none() && reply.output_bytes > 0;
        let on_progress = |reply: &Reply| {
            if reply.has_output {
                began.call_once(|| {
                    self.drive(|machine, cx| {
                        machine.handle_job_event(self.id, JobEvent::Accepted, cx)
                    })
                });
            }
            self.conversation.lock().machine.handle_summary_progress(self.id);
            match is_ignored(reply) || length.is_exceeded_by(reply) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        };
        let reply = own.send(outbound, on_progress).await;
        let reply =
            reply.map_err(|(rejection, words)| SummaryFailure::Rejected(rejection, words))?;
        let is_refusal = reply.stop_reason == Some(StopReason::Refusal);
        if (signed && reply.ignored_compaction()) || (is_ignored(&reply) && !is_refusal) {
            return Err(SummaryFailure::NotSigned);
        }
        self.last_calls.clone_from(&reply.tool_names);
        let summary = request.api().read_summary(&reply, signed);
        if length.has_cut(&reply) {
            return Err(Unusable::CutOff.into());
        }
        let written = control::local_time(self.core.now());
        let summary = Summary { written, earlier: kept, ..summary? };
        own.entry.is_failed = false;
        drop(own);
        self.summary = Some(summary.clone());

        let signed = summary.block.is_some();
        let usage = request.usage(reply.usage.unwrap_or_default());
        let inserted = blocking(move || {
            request.dialect().inserted_messages(&request.history, count, &summary, false, &carry)
        });
        Ok(Draft { signed, inserted_bytes: inserted.await.weight(), usage })
    }

    /// The findings of the summaries that this one continues, and which of them will still fit.
    async fn earlier_findings(
        &self,
        plan: &SummaryPlan<Arc<ClientRequest>>,
        carry: Carry,
    ) -> Earlier {
        let base = plan.view.base().map(|base| base.checkpoint.key);
        let all = views::all_findings(&self.core, base.or(plan.inherited)).await;
        if all.is_empty() {
            return Earlier::default();
        }
        let (request, count) = (plan.request.clone(), plan.count);
        blocking(move || {
            let dialogue = request.dialect().dialogue(&request.history, &carry);
            Earlier::within(all, dialogue.room_for_findings(count, Budget::of(&carry)))
        })
        .await
    }

    async fn store(&mut self, checkpoint: Arc<Checkpoint>) -> Result<Arc<Checkpoint>, String> {
        let summary = self.summary.take().expect("a draft comes before it is stored");
        let (storage, session) = (self.core.storage.clone(), self.conversation.id.session.clone());
        self.conversation.lock().summaries.push(checkpoint.serial);
        // After a crash, the gateway must still know that this upstream takes a signed summary.
        self.core.accounts.save(&self.core.paths).await;
        let stored = blocking(move || {
            storage.checkpoints.add_checkpoint(&session, &checkpoint, &summary).map(|()| checkpoint)
        });
        stored.await.map_err(|fault| fault.to_string())
    }

    fn drive<T>(&self, input: impl FnOnce(&mut Machine, &mut Context) -> T) -> T {
        super::drive(&self.core, &self.conversation, input)
    }
}

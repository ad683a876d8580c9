//! What a job waits for before it sends its request, in this order: the user's hooks, a slot for
//! background summaries, and a serial server.

use config::compaction::Trigger;

use crate::machine::context::Context;
use crate::machine::input::HookOutput;
use crate::machine::output::{JobStep, SummaryPlan};
use crate::request::Request;

#[derive(Default)]
pub(super) struct Prerequisites {
    pub hooks: Prerequisite,
    pub slot: Prerequisite,
    pub server: Prerequisite,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Prerequisite {
    /// The caller has not been asked for it.
    #[default]
    Unasked,
    Pending,
    /// The job has it, or goes on without it.
    Settled,
}

impl Prerequisites {
    /// The step towards the first prerequisite that is not settled, or `None` if all are.
    ///
    /// A job that a client's request waits for (`is_awaited`) waits for neither hooks nor a slot.
    /// `hook_output` is what the hooks have said since the conversation's last swap.
    pub fn next_step<R: Request>(
        &mut self,
        plan: &SummaryPlan<R>,
        is_awaited: bool,
        hook_output: &mut Option<HookOutput>,
        cx: &Context,
    ) -> Option<JobStep<R>> {
        use Prerequisite::{Pending, Settled, Unasked};
        // Before its own compaction the client has run the hooks itself. An awaited job may be one
        // of many pieces, so it goes by the hooks that have run already.
        let runs_hooks = cx.session.can_run_hooks
            && plan.trigger != Trigger::Client
            && (!is_awaited || hook_output.is_none());
        match self.hooks {
            Unasked if runs_hooks => {
                (self.hooks, *hook_output) = (Pending, Some(HookOutput::default()));
                return Some(JobStep::RunHooks {
                    trigger: plan.trigger,
                    focus: plan.focus.clone(),
                });
            }
            Pending if !is_awaited => return Some(JobStep::Wait),
            _ => self.hooks = Settled,
        }
        match self.slot {
            Unasked => {
                self.slot = Pending;
                return Some(JobStep::AcquireSlot);
            }
            Pending if !is_awaited => return Some(JobStep::Wait),
            _ => self.slot = Settled,
        }
        // The server may prove serial with the job's first request, so it stays unasked until then.
        let served = plan.request.facts().served;
        match self.server {
            Unasked if cx.quirks.servers.is_serial(served, cx.now) => {
                self.server = Pending;
                Some(JobStep::AcquireServer(served))
            }
            Pending => Some(JobStep::Wait),
            Unasked | Settled => None,
        }
    }
}

//! The one thread that indexes the archives, deletes, and recovers, in the order of asking.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

/// A handle to the thread, which ends when the last handle is dropped.
#[derive(Clone)]
pub struct Worker {
    jobs: mpsc::Sender<(Job, TaskTrackerToken)>,
    background: TaskTracker,
}

type Job = Box<dyn FnOnce() + Send>;

impl Worker {
    /// Each job counts as a task of `background`.
    pub fn start(background: TaskTracker) -> Self {
        let (jobs, queue) = mpsc::channel::<(Job, TaskTrackerToken)>();
        std::thread::spawn(move || {
            for (job, _counted) in queue {
                // A panic costs that job only.
                _ = catch_unwind(AssertUnwindSafe(job));
            }
        });
        Self { jobs, background }
    }

    /// Queues a job of low priority. The job is skipped if its owner has been dropped by then.
    pub fn queue<T: Send + Sync + 'static>(
        &self,
        owner: &Arc<T>,
        job: impl FnOnce(&Arc<T>) + Send + 'static,
    ) {
        let owner = Arc::downgrade(owner);
        self.send(Box::new(move || {
            if let Some(owner) = owner.upgrade() {
                host::resources::at_low_priority(|| job(&owner));
            }
        }));
    }

    /// Runs a job after those that are queued now. If the job panics, so does the caller.
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let (answer, answered) = oneshot::channel();
        self.send(Box::new(|| _ = answer.send(job())));
        answered.await.expect("a job of the storage worker panicked")
    }

    fn send(&self, job: Job) {
        // Sending cannot fail, because the thread runs as long as this handle exists.
        _ = self.jobs.send((job, self.background.token()));
    }
}

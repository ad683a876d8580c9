//! The one thread that indexes the archives, deletes, and recovers, in the order of asking.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Weak, mpsc};

use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::Storage;

pub struct Worker {
    jobs: mpsc::Sender<(Job, TaskTrackerToken)>,
    background: TaskTracker,
}

type Job = Box<dyn FnOnce(&Storage) + Send>;

impl Worker {
    /// The thread ends with the storage, and drops the jobs that are left.
    pub fn start(storage: Weak<Storage>, background: TaskTracker) -> Self {
        let (jobs, queue) = mpsc::channel::<(Job, TaskTrackerToken)>();
        std::thread::spawn(move || {
            for (job, _counted) in queue {
                let Some(storage) = storage.upgrade() else { return };
                // A panic costs that job only.
                _ = catch_unwind(AssertUnwindSafe(|| job(&storage)));
            }
        });
        Self { jobs, background }
    }

    /// Queues a job that gives way to other threads.
    pub fn queue(&self, job: impl FnOnce(&Storage) + Send + 'static) {
        self.send(Box::new(|storage| host::resources::at_low_priority(|| job(storage))));
    }

    /// Runs a job after those that are queued now. If it panics, so does the caller.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Storage) -> T + Send + 'static,
    ) -> T {
        let (answer, answered) = oneshot::channel();
        self.send(Box::new(|storage| _ = answer.send(job(storage))));
        answered.await.expect("a job of the storage worker panicked")
    }

    fn send(&self, job: Job) {
        // The thread outlives every borrow of the storage.
        _ = self.jobs.send((job, self.background.token()));
    }
}

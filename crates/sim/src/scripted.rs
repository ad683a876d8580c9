//! What the two scripted clients have in common.

use crate::{Agent, CodexAgent, Step};

/// A client that a test steps, whichever it stands for.
pub trait Scripted {
    fn prompt(&mut self, prompt: &str);
    fn is_busy(&self) -> bool;
    fn step(&mut self) -> impl Future<Output = Step> + Send;
}

impl Scripted for Agent {
    fn prompt(&mut self, prompt: &str) {
        self.prompt(prompt);
    }

    fn is_busy(&self) -> bool {
        self.is_busy()
    }

    async fn step(&mut self) -> Step {
        self.step().await
    }
}

impl Scripted for CodexAgent {
    fn prompt(&mut self, prompt: &str) {
        self.prompt(prompt);
    }

    fn is_busy(&self) -> bool {
        self.is_busy()
    }

    async fn step(&mut self) -> Step {
        self.step().await
    }
}

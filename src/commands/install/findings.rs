//! Printing and counting what `doctor` finds.

use crate::terminal::say;

#[derive(Default)]
pub struct Report {
    pub problems: usize,
}

impl Report {
    /// Prints what was found.
    pub fn add(&mut self, finding: anyhow::Result<String>) -> std::io::Result<()> {
        self.problems += usize::from(finding.is_err());
        say(finding
            .map_or_else(|error| format!("PROBLEM  {error:#}"), |it| format!("ok       {it}")))
    }
}

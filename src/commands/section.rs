//! One feature's part in the output of `pauseless status`.

use config::files::without_error_numbers;
use serde_json::Value;

use crate::terminal::say;

/// What one feature has to say. The section is empty for a feature that is off.
#[derive(Default)]
pub struct Section {
    /// Each line has a label and a text.
    pub lines: Vec<(&'static str, String)>,
    /// The text of each problem includes its remedy.
    pub problems: Vec<String>,
    pub json: Value,
}

impl Section {
    pub fn print(&self, as_json: bool) -> std::io::Result<()> {
        if as_json {
            return say(format!("{:#}", self.json));
        }
        let lines = self.lines.iter().map(|(label, text)| format!("{label:<10}{text}"));
        let problems = self.problems.iter().map(|problem| format!("\nProblem: {problem}"));
        lines.chain(problems).try_for_each(|line| say(without_error_numbers(&line)))
    }
}

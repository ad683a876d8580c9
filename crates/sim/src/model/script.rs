//! What the model does on a prompt.

use serde_json::{Value, json};

use crate::Part;

/// A list of replies, one for each request, that ends in an answer.
#[derive(Clone, Debug, Default)]
pub struct Script {
    steps: Vec<Step>,
    answer: Option<String>,
}

#[derive(Clone, Debug)]
enum Step {
    Calls(Vec<(String, Value)>),
    Print { calls: usize, bytes: usize },
}

impl Script {
    pub fn new() -> Self {
        Self::default()
    }

    /// One reply that calls one tool.
    pub fn call(self, tool: &str, input: Value) -> Self {
        self.parallel([(tool, input)])
    }

    /// One reply that calls several tools.
    pub fn parallel<'a>(mut self, calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let calls = calls.into_iter().map(|(tool, input)| (tool.to_owned(), input));
        self.steps.push(Step::Calls(calls.collect()));
        self
    }

    pub fn bash(self, command: &str) -> Self {
        self.call("Bash", bash_input(command))
    }

    /// One reply that has Codex run this JavaScript.
    pub fn exec(self, script: &str) -> Self {
        self.call("exec", script.into())
    }

    /// Loads a deferred tool.
    pub fn tool_search(self, tool: &str) -> Self {
        self.call("ToolSearch", json!({"query": format!("select:{tool}"), "max_results": 1}))
    }

    pub fn skill(self, name: &str) -> Self {
        self.call("Skill", json!({"skill": name}))
    }

    /// Starts a subagent and waits for it. Give `prompt` a script of its own.
    pub fn subagent(self, prompt: &str) -> Self {
        let input = json!({
            "description": "Do a subtask",
            "prompt": prompt,
            "subagent_type": "general-purpose",
            "run_in_background": false,
        });
        self.call("Agent", input)
    }

    /// `replies` replies, each with a Bash call that prints `bytes` bytes. Claude Code passes on
    /// at most 30,000 bytes of a command's output.
    pub fn bash_loop(self, replies: usize, bytes: usize) -> Self {
        self.parallel_loop(replies, 1, bytes)
    }

    /// The same, with `calls` calls in each reply.
    pub fn parallel_loop(mut self, replies: usize, calls: usize, bytes: usize) -> Self {
        self.steps.extend(std::iter::repeat_n(Step::Print { calls, bytes }, replies));
        self
    }

    /// The text of the last reply.
    pub fn answer(self, text: &str) -> Self {
        Self { answer: Some(text.into()), ..self }
    }

    /// `None` when only the default answer is left.
    pub(super) fn parts(&self, step: usize, label: &str) -> Option<Vec<Part>> {
        let call = |name: &str, input| Part::Call { name: name.into(), input, label: label.into() };
        Some(match self.steps.get(step) {
            Some(Step::Calls(calls)) => {
                calls.iter().map(|(name, input)| call(name, input.clone())).collect()
            }
            Some(Step::Print { calls, bytes }) => {
                let command = |i| {
                    let line =
                        format!("step {step} call {i} line %.0f: the build goes on as planned");
                    format!("seq -f '{line}' 1 9999999 | head -c {bytes}")
                };
                (0..*calls).map(|i| call("Bash", bash_input(&command(i)))).collect()
            }
            None => vec![Part::Text(self.answer.clone()?)],
        })
    }
}

fn bash_input(command: &str) -> Value {
    json!({"command": command, "description": "Run a step"})
}

//! Chromium, driven through crates/dashboard/browser/driver.js.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use testkit::Home;

pub struct Browser {
    driver: Child,
    answers: BufReader<ChildStdout>,
}

impl Browser {
    pub fn start() -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/dashboard/browser/driver.js");
        let mut command = Command::new("node");
        command.arg(script).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut driver = command.spawn().expect("node: run this through scripts/e2e");
        Self { answers: BufReader::new(driver.stdout.take().unwrap()), driver }
    }

    pub fn signed_in(home: &Home) -> Self {
        let mut browser = Self::start();
        browser.step(json!(["open", home.run(&["dashboard", "--no-open"]).ok().trim()]));
        browser.step(json!(["sees", "Sign out"]));
        browser
    }

    /// One of the driver's steps, with its arguments. It waits for what it needs.
    #[track_caller]
    pub fn step(&mut self, step: Value) -> Value {
        writeln!(self.driver.stdin.as_ref().unwrap(), "{step}").unwrap();
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        let mut answer: Value = serde_json::from_str(&line).expect("the driver ended");
        if let Some(error) = answer["error"].as_str() {
            panic!("{step}: {error}");
        }
        answer["value"].take()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // This closes its input, which ends it.
        _ = self.driver.wait();
    }
}

//! Chromium, driven through crates/dashboard/browser/driver.js.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::Home;
use serde_json::{Value, json};

pub struct Browser {
    driver: Child,
    answers: BufReader<ChildStdout>,
}

impl Browser {
    pub fn start() -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../dashboard/browser/driver.js");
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

    #[track_caller]
    pub fn sees(&mut self, text: &str) {
        self.step(json!(["sees", text]));
    }

    #[track_caller]
    pub fn sees_no(&mut self, text: &str) {
        self.step(json!(["seesNo", text]));
    }

    /// Waits for `text` beside the setting with this label.
    #[track_caller]
    pub fn sees_at(&mut self, label: &str, text: &str) {
        self.step(json!(["seesIn", "group", format!("{label} setting"), text]));
    }

    #[track_caller]
    pub fn evaluate(&mut self, script: &str) -> Value {
        self.step(json!(["evaluate", script]))
    }

    #[track_caller]
    pub fn go_to(&mut self, address: &str) {
        self.evaluate(&format!("location.hash = {}", json!(address)));
    }

    #[track_caller]
    pub fn key(&mut self, key: &str) {
        self.step(json!(["press", key]));
    }

    /// Waits for `text` in the card of this name.
    #[track_caller]
    pub fn sees_in(&mut self, card: &str, text: &str) {
        self.step(json!(["seesIn", "region", card, text]));
    }

    #[track_caller]
    pub fn follow(&mut self, link: &str) {
        self.step(json!(["click", "link", link]));
    }

    #[track_caller]
    pub fn press(&mut self, button: &str) {
        self.step(json!(["click", "button", button]));
    }

    #[track_caller]
    pub fn set(&mut self, label: &str, value: &str) {
        self.step(json!(["set", label, value]));
    }

    /// Asserts that the console has had no error, axe finds no serious violation, and nothing scrolls sideways.
    #[track_caller]
    pub fn is_sound(&mut self) {
        assert_eq!(self.step(json!(["faults"])), json!([]));
    }

    #[track_caller]
    pub fn is_sound_in_every_look(&mut self) {
        let place = std::panic::Location::caller();
        for (width, height, scheme) in [(360, 740, "dark"), (1280, 800, "light")] {
            self.step(json!(["look", width, height, scheme]));
            self.is_sound();
            if let Ok(folder) = std::env::var("PAUSELESS_TEST_SCREENSHOTS") {
                let file = place.file().rsplit('/').next().unwrap();
                let path = format!("{folder}/{file}-{}-{scheme}.png", place.line());
                self.step(json!(["screenshot", path, true]));
            }
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // This closes its input, which ends it.
        _ = self.driver.wait();
    }
}

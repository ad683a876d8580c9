//! The dashboard in real Chromium. `scripts/e2e --test dashboard_browser` runs these.
#![cfg(target_os = "linux")]

mod browser;
mod demo;
mod machine;
#[path = "../machine/rig/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the machine's own tests use the rest")]
mod rig;
mod sessions;
mod settings;

use serde_json::json;
use testkit::Home;

use browser::Browser;

impl Browser {
    #[track_caller]
    fn sees(&mut self, text: &str) {
        self.step(json!(["sees", text]));
    }

    /// In the card of this name.
    #[track_caller]
    fn sees_in(&mut self, card: &str, text: &str) {
        self.step(json!(["seesIn", "region", card, text]));
    }

    #[track_caller]
    fn follow(&mut self, link: &str) {
        self.step(json!(["click", "link", link]));
    }

    #[track_caller]
    fn press(&mut self, button: &str) {
        self.step(json!(["click", "button", button]));
    }

    #[track_caller]
    fn set(&mut self, label: &str, value: &str) {
        self.step(json!(["set", label, value]));
    }

    /// No error in the console so far, no serious violation for axe, and no sideways scrolling.
    #[track_caller]
    fn is_sound(&mut self) {
        assert_eq!(self.step(json!(["faults"])), json!([]));
    }

    #[track_caller]
    fn is_sound_in_every_look(&mut self) {
        for look in [json!(["look", 360, 740, "dark"]), json!(["look", 1280, 800, "light"])] {
            self.step(look);
            self.is_sound();
        }
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_new_user_signs_in_gets_an_estimate_and_signs_out() {
    let home = Home::new("http://127.0.0.1:9");
    home.write(".claude/projects/p/past.jsonl", include_str!("../transcripts/session.jsonl"));
    home.serve();
    let mut browser = Browser::start();
    browser.step(json!(["open", home.url()]));
    browser.sees("Sign in from your terminal");
    browser.is_sound();

    // The browser is given this file, and no link.
    home.install("xdg-open", "true");
    home.run(&["dashboard"]).ok();
    let file = format!("file://{}/dashboard.html", home.paths.data.display());
    browser.step(json!(["open", file]));
    browser.sees("Start a session");
    assert_eq!(browser.step(json!(["evaluate", "location.hash + document.cookie"])), "");

    browser.press("Estimate my past sessions");
    let printed: serde_json::Value =
        serde_json::from_str(&home.run(&["estimate", "--json"]).ok()).unwrap();
    let dollars = [&printed, &printed["subagents"]].map(|it| it["without"]["dollars"].as_f64());
    let without: f64 = dollars.into_iter().flatten().sum();
    browser.step(json!(["seesIn", "group", "Estimate", format!("${without:.2}")]));
    browser.is_sound_in_every_look();

    browser.press("Sign out");
    browser.sees("Sign in from your terminal");
    browser.step(json!(["open", file]));
    browser.sees("This link has been used or has expired");
}

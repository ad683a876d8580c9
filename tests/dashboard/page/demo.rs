use std::io::{BufRead, BufReader};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use testkit::Browser;
use testkit::laptop::{Mac, Running};

#[test]
#[ignore = "needs Chromium"]
fn the_demo_serves_a_week_that_is_marked_leaves_the_computer_alone_and_cleans_up() {
    let mac = Mac::start();
    let scratch = mac.root.join("tmp");
    std::fs::create_dir(&scratch).unwrap();
    let mut command = mac.command(&["demo", "--dashboard", "--no-open"]);
    let mut demo = Running(command.env("TMPDIR", &scratch).stdout(Stdio::piped()).spawn().unwrap());
    let link = BufReader::new(demo.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let mut browser = Browser::start();
    browser.step(json!(["open", link]));
    browser.sees("This is a demo");
    browser.sees_in("Where it went", "Rereading context");
    browser.sees_in("Plan limits", "% used");
    browser.sees_in("Use of your plan", "pauseless saved an estimated");
    assert_eq!(browser.step(json!(["count", "[aria-label='Needs attention']"])), 0);
    browser.is_sound_in_every_look();

    browser.follow("Sessions");
    browser.sees("10 sessions, 2 open");
    browser.sees("storefront · image-pipeline · Codex");
    browser.is_sound_in_every_look();
    browser.follow("Why did last night's deploy roll back?");
    browser.sees_in("Context of each request", "Overflow");
    browser.sees_in("Use of your plan", "100% is one period's allowance");

    browser.is_sound_in_every_look();

    browser.follow("Settings");
    browser.follow("Handoffs");
    browser.sees_in("Recent jobs", "Upgrade the AWS provider");
    browser.sees_in("Recent jobs", "Written");
    browser.is_sound_in_every_look();
    browser.follow("Overflow");
    browser.press("Test it for Claude Code");
    browser.sees("Tool result");
    browser.sees_no("Failed");

    let turn_on = "fetch('/pauseless/api/machine/awake/on', { method: 'POST', headers: \
        { authorization: 'Bearer ' + localStorage['pauseless-key'] } }).then(it => it.status)";
    assert_eq!(browser.step(json!(["evaluate", turn_on])), 401);
    assert_eq!(mac.get("calls"), "");

    kill(Pid::from_raw(demo.0.id().cast_signed()), Signal::SIGINT).unwrap();
    assert!(demo.0.wait().unwrap().success());
    assert_eq!(std::fs::read_dir(scratch).unwrap().count(), 0);
    browser.sees("The gateway does not answer");
}

//! Lid mode and the hotspot, on a Mac of stand-in programs.

use serde_json::json;
use testkit::eventually;

use testkit::Browser;
use testkit::laptop::{Laptop, Mac, PASSWORD};

fn open(mac: &Mac, section: &str) -> Browser {
    mac.serve();
    let mut browser = Browser::signed_in(mac);
    browser.follow("Settings");
    browser.follow(section);
    browser
}

#[test]
#[ignore = "needs Chromium"]
fn lid_mode_shows_the_root_step_and_asks_before_it_runs_on_battery() {
    let mac = Mac::start();
    let mut browser = open(&mac, "Lid mode");
    browser.set("Stay awake", "ac");
    browser.step(json!(["seesIn", "region", "Lid mode", "Copy"]));
    browser.sees("pauseless awake on");
    browser.is_sound();

    let _daemon = mac.start_daemon();
    browser.set("Stay awake", "always");
    browser.press("Cancel");
    assert_eq!(mac.status("awake")["settings"]["enabled"], false);
    browser.set("Stay awake", "always");
    browser.press("Stay awake");
    eventually("the hold", || mac.get("disabled") == "1");
    assert_eq!(mac.status("awake")["settings"]["mode"], "always");
    browser.sees("keeping the computer awake");
    browser.set("Stay awake", "off");
    eventually("letting go", || mac.get("disabled") == "0");
}

#[test]
#[ignore = "needs Chromium"]
fn a_computer_with_no_system_bus_is_told_so_in_plain_words() {
    let laptop = Laptop::new("linux");
    laptop.serve();
    let mut browser = Browser::signed_in(&laptop);
    browser.go_to("#/settings/lid");
    browser.sees("start the dbus service");
    browser.set("Stay awake", "ac");
    browser.sees_at("Stay awake", "Not saved: this computer has no D-Bus system bus");
    browser.sees_no("No such file");
    assert_eq!(browser.step(json!(["value", "Stay awake"])), "off");
    browser.is_sound_in_every_look();
}

#[test]
#[ignore = "needs Chromium"]
fn the_hotspot_is_set_tested_step_by_step_and_turned_off() {
    let mac = Mac::start();
    mac.put("phone", "<b>Phone</b>");
    let mut browser = open(&mac, "Hotspot");
    browser.set("Network", "<b>Phone</b>");
    browser.set("Password", "short");
    browser.press("Save");
    browser.sees("8 to 63");
    browser.set("Password", PASSWORD);
    browser.press("Save");
    browser.press("Test the join");
    browser.press("Join");
    browser.sees("joined <b>Phone</b>");
    assert_eq!(mac.calls("networksetup -setairportnetwork"), 1);
    assert_eq!(
        browser.step(json!(["evaluate", "document.querySelector('[type=password]').value"])),
        ""
    );
    browser.is_sound_in_every_look();

    browser.press("Turn off");
    eventually("the password to go", || mac.files_holding(PASSWORD).is_empty());
}

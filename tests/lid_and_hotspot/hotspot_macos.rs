//! `hotspot` on a Mac of stand-in programs.

use serde_json::{Value, json};
use testkit::eventually;

use testkit::laptop::{Mac, NAMES, PASSWORD};

const JOIN: &str = "networksetup -setairportnetwork";

fn with_phone() -> Mac {
    let mac = Mac::start();
    mac.put("phone", "Phone");
    mac.hurry();
    mac.set_hotspot("Phone", PASSWORD).ok();
    mac
}

#[test]
fn names_and_passwords_stay_text() {
    let mac = Mac::start();
    for (name, saved) in NAMES.iter().zip(["{}", "{}\n", "\u{feff}{}\r\n\r\n"].iter().cycle()) {
        mac.put("phone", name);
        mac.put("address", "192.168.1.20");
        mac.set_hotspot(name, &saved.replace("{}", PASSWORD)).ok();
        let steps = mac.run(&["hotspot", "test"]).ok();
        assert!(steps.contains(&format!("ok      Join         joined `{name}`")), "{steps}");
        assert_eq!(mac.status("hotspot")["settings"]["name"], *name);
    }
    assert_eq!((mac.calls(JOIN), mac.get("calls").contains(PASSWORD)), (NAMES.len(), false));
    let holders = mac.files_holding(PASSWORD);
    assert!(holders.len() == 1 && holders[0].starts_with(mac.paths.secrets()));
    mac.run(&["hotspot", "off"]).ok();
    assert!(mac.files_holding(PASSWORD).is_empty());
    assert!(mac.run(&["hotspot", "test"]).failed().contains("no hotspot is set"));
}

#[test]
fn a_corrected_name_keeps_the_password() {
    let mac = with_phone();
    mac.put("phone", "Ann’s phone");
    mac.put("phone-password", PASSWORD);
    let change = json!({ "name": "Ann’s phone", "password": null });
    mac.serve();
    let answer: Value = mac.client().post("/machine/hotspot/set", &change).unwrap();
    assert!(answer["text"].as_str().unwrap().contains("keeps the stored password"));
    assert_eq!(mac.files_holding(PASSWORD).len(), 1);
    assert!(mac.run(&["hotspot", "test"]).ok().contains("Password     found"));
}

#[test]
fn bad_input_changes_nothing() {
    let mac = with_phone();
    for (name, password) in [("", ""), ("a\nb", ""), (&*"📱".repeat(9), ""), ("Other", "short")] {
        let refusal = mac.set_hotspot(name, password).failed();
        assert!(refusal.contains("1 to 32 bytes") || refusal.contains("8 to 63"), "{refusal}");
    }
    for (name, value) in [("misses", "0"), ("check_every", "0s"), ("witnesses", "[]")] {
        mac.run(&["config", "set", &format!("hotspot.{name}"), value]).failed();
    }
    mac.set_hotspot("Phone", "").ok();
    mac.run(&["hotspot", "test"]).ok();
}

#[test]
fn test_sees_through_false_successes_and_false_failures() {
    let mac = with_phone();
    let last_step = || mac.run(&["hotspot", "test"]).stdout.lines().last().unwrap().to_owned();
    mac.put("wifi", "Off");
    assert!(last_step().starts_with("FAILED  Wi-Fi        Wi-Fi is turned off"));
    mac.put("wifi", "On");
    mac.put("phone", "Another");
    assert!(last_step().starts_with("FAILED  Join         `Phone` is not in range"));
    mac.put("phone", "Phone");
    mac.put("phone-password", "changed since");
    assert!(last_step().starts_with("FAILED  Network      online, but not seen"));

    mac.put("grumbles", "");
    let set = json!({ "name": "Phone", "password": "changed since" });
    mac.client().post::<Value>("/machine/hotspot/set", &set).unwrap();
    assert_eq!(last_step(), "ok      Network      on `Phone`");
    assert!(mac.run(&["hotspot", "test"]).ok().contains("already on"));
}

#[test]
fn it_joins_only_when_offline_with_the_lid_shut_and_a_session_open() {
    let mac = with_phone();
    mac.go_offline();
    mac.serve();
    mac.wait_for_state("hotspot", "until a session is open");
    mac.tell("SessionStart");
    mac.wait_for_state("hotspot", "until the lid is shut");
    assert_eq!(mac.get("probes"), "");

    mac.put("online", "");
    mac.put("lid", "Yes");
    mac.wait_for_probes();
    assert_eq!(mac.calls(JOIN), 0, "it left a network that works");
    mac.go_offline();
    eventually("the join", || mac.status("hotspot")["last_join"]["ok"] == true);
    mac.wait_for_probes();
    assert_eq!(mac.calls(JOIN), 1);
}

#[test]
fn a_hotspot_without_signal_is_not_left_until_it_is_gone() {
    for address in ["172.20.10.2", "10.137.4.9"] {
        let mac = with_phone();
        mac.set(&[("hotspot.needs_session", "false")]);
        mac.put("phone-address", address);
        mac.put("lid", "Yes");
        mac.run(&["hotspot", "test"]).ok();
        mac.go_offline();
        mac.wait_for_state("hotspot", "waiting for the phone's signal");
        mac.wait_for_probes();
        assert_eq!(mac.calls(JOIN), 1);
        mac.put("address", "");
        eventually("a second join", || mac.calls(JOIN) == 2);
    }
}

#[test]
fn it_tries_again_and_then_gives_up() {
    let mac = with_phone();
    mac.set(&[("hotspot.needs_session", "false"), ("hotspot.needs_lid_shut", "false")]);
    mac.put("phone", "Another");
    mac.go_offline();
    mac.serve();
    eventually("retries", || mac.calls(JOIN) >= 3);
    mac.set(&[("hotspot.give_up_after", "1s")]);
    mac.wait_for_state("hotspot", "no longer trying");
    let joins = mac.calls(JOIN);
    mac.wait_for_probes();
    assert_eq!(mac.calls(JOIN), joins);
    assert!(mac.run(&["status"]).ok().contains("it gave up: `Phone` is not in range"));
    assert!(!mac.log().contains(PASSWORD));
}

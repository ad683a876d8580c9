//! `awake` on a Mac of stand-in programs, with the real lid daemon.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use testkit::eventually;

use testkit::laptop::{Mac, PASSWORD, Running};

fn held(options: &[&str]) -> (Mac, Running) {
    let mac = Mac::start();
    let daemon = mac.start_daemon();
    let said = mac.run(&[&["awake", "on"], options].concat()).ok();
    assert!(said.contains("keeping the computer awake") && mac.get("disabled") == "1", "{said}");
    (mac, daemon)
}

#[track_caller]
fn wait_for_setting(mac: &Mac, value: &str) {
    eventually(&format!("disablesleep {value}"), || mac.get("disabled") == value);
}

fn problems(mac: &Mac) -> String {
    mac.status("awake")["problems"].to_string()
}

#[test]
fn off_the_features_ask_the_computer_nothing() {
    let mac = Mac::start();
    mac.serve();
    ["SessionStart", "UserPromptSubmit", "Stop"].into_iter().for_each(|event| mac.tell(event));
    assert!(!mac.run(&["status"]).ok().contains("Awake"));
    assert_eq!((mac.get("calls"), mac.get("probes")), Default::default());
}

#[test]
fn it_follows_the_plug_and_really_sleeps_when_it_lets_go() {
    let (mac, _daemon) = held(&[]);
    mac.unplug(63);
    wait_for_setting(&mac, "0");
    mac.wait_for_state("awake", "it is on battery");
    assert_eq!(mac.calls("pmset sleepnow"), 0, "the lid is open");

    mac.put("lid", "Yes");
    mac.power("AC Power", "63%; charging; (no estimate)");
    wait_for_setting(&mac, "1");
    assert_eq!(problems(&mac), "[]");
    assert_eq!(mac.calls("pmset displaysleepnow"), 1);
    assert!(mac.run(&["status"]).ok().contains("Awake     keeping the computer awake"));
    mac.unplug(62);
    eventually("sleep", || mac.calls("pmset sleepnow") == 1);
    assert_eq!(mac.get("disabled"), "0");
}

#[test]
fn a_docked_mac_keeps_its_monitor_and_stays_on() {
    let (mac, _daemon) = held(&[]);
    mac.put("monitor", "");
    mac.put("lid", "Yes");
    assert_eq!(mac.status("awake")["machine"]["lid_shut"], true);
    mac.run(&["awake", "off"]).ok();
    assert_eq!(mac.get("disabled"), "0");
    assert_eq!(mac.calls("pmset sleepnow") + mac.calls("pmset displaysleepnow"), 0);
}

#[test]
fn always_needs_confirming_and_ends_at_the_floor_the_limit_or_in_heat() {
    let (mac, _daemon) = held(&[]);
    let refusal = mac.run(&["awake", "on", "--mode=always"]).failed();
    assert!(refusal.contains("runs hot") && refusal.contains("--yes"), "{refusal}");
    assert_eq!(mac.status("awake")["settings"]["mode"], "ac");

    mac.run(&["awake", "on", "--mode=Always", "--battery-floor=30%", "--limit=1h", "--yes"]).ok();
    let shows = |words: &str, disabled| {
        let state = mac.status("awake")["state"].to_string();
        assert!(state.contains(words), "{state}");
        assert_eq!(mac.get("disabled"), disabled);
    };
    mac.unplug(31);
    shows("keeping", "1");
    mac.unplug(30);
    shows("at its floor", "0");
    mac.unplug(90);
    mac.put("heat", "1");
    shows("keeping", "1");

    // A new gateway has seen no input but what the system tells it of.
    mac.put("idle", "3700000000000");
    mac.kill_gateway();
    mac.serve();
    shows("time limit", "0");
    mac.tell("UserPromptSubmit");
    shows("keeping", "1");
    mac.put("heat", "2");
    shows("too hot", "0");
}

#[test]
fn it_can_follow_the_sessions() {
    let mac = Mac::start();
    let _daemon = mac.start_daemon();
    mac.set(&[("awake.linger", "0s")]);
    for (during, start, end) in
        [("open", "SessionStart", "SessionEnd"), ("working", "UserPromptSubmit", "Stop")]
    {
        assert!(mac.run(&["awake", "on", "--while", during]).ok().contains("no session is"));
        mac.tell(start);
        wait_for_setting(&mac, "1");
        mac.tell(end);
        wait_for_setting(&mac, "0");
    }
}

#[test]
fn an_idle_session_still_counts_after_a_restart() {
    let (mac, _daemon) = held(&[]);
    let client = Running::start(mac.program("sleep").arg("600"));
    let pid = client.0.id().to_string();
    let start = json!({ "source": "startup" });
    mac.hook_with("SessionStart", "idle", start, &[(claude::app::env::CLIENT_PID, &pid)]);
    mac.set(&[("awake.while", "open"), ("awake.linger", "0s")]);
    mac.run(&["stop"]).ok();
    mac.serve();
    assert_eq!(mac.status("awake")["state"], "keeping the computer awake");
    drop(client);
    assert_eq!(mac.status("awake")["holding"], false);
}

#[test]
fn uninstall_restores_app_nap_and_deletes_the_password() {
    let (mac, _daemon) = held(&[]);
    let key = "defaults/org.alacritty/NSAppSleepDisabled";
    mac.put(key, "0");
    mac.run(&["awake", "on"]).ok();
    mac.set_hotspot("Phone", PASSWORD).ok();
    // An open session keeps the gateway running.
    mac.tell("SessionStart");
    mac.run(&["uninstall", "--yes"]).ok();
    assert_eq!((&*mac.get(key), mac.files_holding(PASSWORD).len()), ("0", 0));
    wait_for_setting(&mac, "0");
}

#[test]
fn a_dead_gateway_lets_the_mac_sleep() {
    let (mac, _daemon) = held(&[]);
    mac.set(&[("awake.check_every", "1s")]);
    mac.put("lid", "Yes");
    assert_eq!(problems(&mac), "[]");
    mac.kill_gateway();
    eventually("sleep", || mac.calls("pmset sleepnow") == 1);
    assert_eq!(mac.get("disabled"), "0");
    assert!(problems(&mac).contains("the gateway is not running"));
}

#[test]
fn the_daemon_follows_the_plug_without_a_gateway_and_after_its_own_crash() {
    let (mac, daemon) = held(&[]);
    mac.kill_gateway();
    mac.put("lid", "Yes");
    drop(daemon);
    let _daemon = mac.start_daemon();
    assert!(problems(&mac).contains("is held awake"));
    assert_eq!((&*mac.get("disabled"), mac.calls("pmset sleepnow")), ("1", 0));
    let unplugged = std::time::Instant::now();
    mac.unplug(50);
    wait_for_setting(&mac, "0");
    assert!(unplugged.elapsed().as_secs() < 60, "it waited for the lease to run out");
}

#[test]
fn the_setting_is_restored_on_sigterm_and_by_undo_after_a_crash() {
    let (mac, mut daemon) = held(&[]);
    mac.put("lid", "Yes");
    kill(Pid::from_raw(daemon.0.id().cast_signed()), Signal::SIGTERM).unwrap();
    assert!(daemon.0.wait().unwrap().success());
    assert_eq!(mac.get("disabled"), "0");
    assert!(problems(&mac).contains("daemon does not answer"));

    let daemon = mac.start_daemon();
    assert_eq!(problems(&mac), "[]");
    drop(daemon);
    let outcome: Value = mac.client().post("/machine/awake/off", &()).unwrap();
    assert_eq!(outcome["outcome"], "needs-root");
    mac.put("var/db/pauseless-lid.json", "{\"damaged");
    mac.run(&["root-lid", "undo"]).ok();
    assert_eq!((&*mac.get("disabled"), mac.calls("pmset sleepnow")), ("0", 0));
}

#[test]
fn earlier_values_are_recorded_once_and_restored_after_a_crash() {
    let mac = Mac::start();
    let _daemon = mac.start_daemon();
    let key = |id: &str| format!("defaults/{id}/NSAppSleepDisabled");
    let terminals = ["com.mitchellh.ghostty", "org.alacritty", "net.kovidgoyal.kitty"].map(key);
    mac.put("defaults/com.mitchellh.ghostty/Other", "");
    mac.put(&terminals[1], "0");
    mac.put(&terminals[2], "1");
    mac.put("disabled", "1");
    mac.put("lid", "Yes");
    mac.run(&["awake", "on"]).ok();
    assert_eq!(terminals.each_ref().map(|it| mac.get(it)), ["1", "1", "1"]);

    mac.put(&terminals[0], "0");
    assert!(problems(&mac).contains("App Nap may stall com.mitchellh.ghostty"));
    mac.run(&["awake", "on"]).ok();
    mac.kill_gateway();
    mac.run(&["awake", "off"]).ok();
    assert_eq!(terminals.each_ref().map(|it| mac.get(it)), ["", "0", "1"]);
    assert_eq!((&*mac.get("disabled"), mac.calls("pmset sleepnow")), ("1", 0));
    assert!(!mac.file("var/db/pauseless-lid.json").exists());
}

#[test]
fn drift_is_mended_or_else_reported() {
    let (mac, _daemon) = held(&[]);
    mac.put("disabled", "0");
    assert_eq!((&*problems(&mac), &*mac.get("disabled")), ("[]", "1"));
    mac.put("managed", "");
    mac.put("disabled", "0");
    assert!(problems(&mac).contains("had no effect"));
    assert_eq!(mac.status("awake")["holding"], false);
}

#[test]
fn a_computer_that_cannot_be_read_is_let_go() {
    let (mac, _daemon) = held(&[]);
    mac.put("batt", "");
    assert!(problems(&mac).contains("power source"));
    assert_eq!(mac.get("disabled"), "0");
}

#[test]
fn the_daemon_outlasts_bad_requests() {
    let (mac, _daemon) = held(&[]);
    for request in ["", "{\"length\":-1}", &"[".repeat(100_000)] {
        let mut stream = UnixStream::connect(mac.file("var/run/pauseless-lid.sock")).unwrap();
        _ = stream.write_all(request.as_bytes());
        _ = stream.shutdown(std::net::Shutdown::Write);
        assert_eq!(stream.read(&mut [0]).unwrap_or(0), 0);
    }
    assert_eq!(problems(&mac), "[]");
}

#[test]
fn the_dashboard_is_asked_to_confirm_and_told_the_command_for_root() {
    let mac = Mac::start();
    mac.serve();
    let on = |body: Value| mac.client().post::<Value>("/machine/awake/on", &body);
    assert_eq!(on(json!({ "mode": "always" })).unwrap()["outcome"], "confirm");
    let wish = json!({ "mode": "always", "limit": "1h 30m", "confirmed": true });
    let command = r#"pauseless awake on --mode "always" --limit "1h 30m""#;
    assert_eq!(on(wish.clone()).unwrap()["command"], command);
    assert!(on(json!({ "battery_floor": 0 })).is_err());
    assert_eq!(mac.status("awake")["state"], "off");

    let _daemon = mac.start_daemon();
    assert_eq!(on(wish).unwrap()["outcome"], "done");
    wait_for_setting(&mac, "1");
    mac.client().post::<Value>("/machine/awake/off", &()).unwrap();
    wait_for_setting(&mac, "0");
}

#[test]
fn a_desktop_says_what_it_lacks() {
    let mac = Mac::start();
    mac.put("batt", "Now drawing from 'AC Power'\n");
    ["lid", "wifi"].into_iter().for_each(|it| std::fs::remove_file(mac.file(it)).unwrap());
    assert!(mac.run(&["awake", "status"]).ok().contains("no lid and no battery"));
    assert!(mac.run(&["awake", "on"]).failed().contains("no lid and no battery"));
    assert!(mac.run(&["hotspot", "status"]).ok().contains("no Wi-Fi"));
    assert!(mac.set_hotspot("Phone", "").failed().contains("no Wi-Fi"));
    assert_eq!(mac.gateway_pid(), None);
}

//! `awake` against mock services on a D-Bus daemon of the test's own.

use testkit::eventually;

use testkit::laptop::{Laptop, Linux};

fn held(options: &[&str]) -> Linux {
    let linux = Linux::start();
    linux.run(&[&["awake", "on"], options].concat()).ok();
    assert!(linux.is_held() && linux.inhibitors().contains("'block'"));
    linux
}

#[test]
fn without_a_bus_status_says_so_and_on_refuses() {
    let laptop = Laptop::new("linux");
    for feature in ["awake", "hotspot"] {
        assert!(laptop.run(&[feature, "status"]).ok().contains("no D-Bus system bus"));
        laptop.run(&[feature, "off"]).ok();
    }
    assert!(laptop.run(&["awake", "on"]).failed().contains("no D-Bus system bus"));
    assert!(laptop.set_hotspot("Phone", "").failed().contains("no D-Bus system bus"));
}

#[test]
#[ignore = "needs D-Bus"]
fn each_missing_part_is_named() {
    let bare = Linux::bare();
    assert!(bare.run(&["awake", "on"]).failed().contains("has no UPower"));
    assert!(bare.run(&["hotspot", "status"]).ok().contains("has no NetworkManager"));

    let linux = Linux::start();
    assert!(linux.run(&["hotspot", "status"]).ok().contains("has no Wi-Fi"));
    // A socket for headphones.
    linux.switches("14");
    assert!(linux.run(&["awake", "status"]).ok().contains("has no lid"));
    linux.switches("1");
    linux.refuse_inhibitors();
    let refused = linux.run(&["awake", "on"]);
    assert!(refused.stdout.contains("Access denied") && refused.code == Some(1), "{refused:?}");
}

#[test]
#[ignore = "needs D-Bus"]
fn the_inhibitor_follows_the_plug_and_ends_with_the_gateway() {
    let linux = held(&[]);
    linux.logind("LidClosed", "true");
    linux.upower("OnBattery", true);
    eventually("sleep", || !linux.is_held() && linux.calls("logind", "Suspend") == 1);
    linux.upower("OnBattery", false);
    eventually("a new hold", || linux.is_held());
    assert_eq!(linux.status("awake")["problems"].to_string(), "[]");
    assert_eq!(linux.inhibitors().matches("pauseless").count(), 1);

    linux.kill_gateway();
    eventually("the lock's end", || !linux.is_held());
    linux.serve();
    eventually("the successor's hold", || linux.is_held());
    linux.run(&["stop"]).ok();
    eventually("the lock's end", || !linux.is_held());
    assert_eq!(linux.calls("logind", "Suspend"), 1);
}

#[test]
#[ignore = "needs D-Bus"]
fn letting_go_does_only_what_the_lid_would_have_done() {
    let linux = Linux::start();
    let cycle = || {
        linux.run(&["awake", "on"]).ok();
        linux.run(&["awake", "off"]).ok();
        eventually("the lock's end", || !linux.is_held());
        (linux.calls("logind", "Suspend"), linux.calls("logind", "Hibernate"))
    };
    assert_eq!(cycle(), (0, 0));
    linux.logind("LidClosed", "true");
    linux.logind("Docked", "true");
    assert_eq!(cycle(), (0, 0));
    linux.logind("Docked", "false");
    linux.logind("HandleLidSwitchExternalPower", "'ignore'");
    assert_eq!(cycle(), (0, 0));
    linux.logind("HandleLidSwitchExternalPower", "'hibernate'");
    assert_eq!(cycle(), (0, 1));
}

#[test]
#[ignore = "needs D-Bus"]
fn the_floor_the_limit_and_heat_end_the_hold() {
    let linux = held(&["--mode=always", "--yes"]);
    linux.set(&[("awake.check_every", "200ms")]);
    linux.upower("OnBattery", true);
    assert_eq!(linux.status("awake")["holding"], true);
    linux.charge(15);
    eventually("the floor", || !linux.is_held());
    linux.charge(60);
    eventually("a new hold", || linux.is_held());

    let zone =
        |file: &str, value| linux.put(&format!("sys/class/thermal/thermal_zone0/{file}"), value);
    zone("temp", "94000\n");
    for (n, (kind, limit)) in
        [("passive", "60000"), ("hot", "0"), ("critical", "100000")].iter().enumerate()
    {
        zone(&format!("trip_point_{n}_temp"), limit);
        zone(&format!("trip_point_{n}_type"), kind);
    }
    assert_eq!(linux.status("awake")["holding"], true);
    zone("temp", "95000\n");
    eventually("heat", || !linux.is_held());

    zone("temp", "50000\n");
    linux.run(&["awake", "off"]).ok();
    linux.logind("IdleSinceHint", "uint64 1700000000000000");
    linux.logind("IdleHint", "true");
    assert!(linux.run(&["awake", "on", "--limit=8h", "--yes"]).ok().contains("time limit"));
}

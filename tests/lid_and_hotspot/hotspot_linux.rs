//! `hotspot` against a mock NetworkManager, and a real Secret Service, on a bus of the test's own.

use testkit::eventually;

use testkit::laptop::{Linux, NAMES, PASSWORD};

const JOIN: &str = "AddAndActivateConnection2";

fn with_wifi() -> Linux {
    let linux = Linux::start();
    linux.add_wifi(&format!("touch '{}'", linux.file("online").display()));
    linux.hurry();
    linux
}

#[test]
#[ignore = "needs D-Bus"]
fn names_and_passwords_stay_text() {
    let linux = with_wifi();
    for (number, name) in NAMES.iter().enumerate() {
        linux.add_access_point(&format!("point{number}"), name);
        linux.set_hotspot(name, PASSWORD).ok();
        let steps = linux.run(&["hotspot", "test"]).ok();
        assert!(steps.contains(&format!("joined `{name}`")) && steps.contains("wlan0"), "{steps}");
    }
}

#[test]
#[ignore = "needs D-Bus"]
fn test_names_the_step_that_fails_and_uses_a_saved_profile() {
    let linux = with_wifi();
    linux.set(&[("hotspot.join_time", "4s")]);
    linux.set_hotspot("Phone", "not the password").ok();
    assert!(linux.run(&["hotspot", "test"]).stdout.contains("is not in range"));
    assert_eq!(linux.calls("networkmanager", JOIN), 0);
    linux.set(&[("hotspot.join_time", "1m")]);
    linux.add_access_point("phone", "Phone");
    assert!(linux.run(&["hotspot", "test"]).stdout.contains("check the password"));

    linux.run(&["hotspot", "off"]).ok();
    linux.save_profile("Phone");
    linux.set_hotspot("Phone", "").ok();
    linux.run(&["hotspot", "test"]).ok();
    assert_eq!(linux.calls("networkmanager", "ActivateConnection"), 1);
}

#[test]
#[ignore = "needs D-Bus"]
fn it_joins_with_a_password_from_the_keychain_and_stays() {
    let mut linux = with_wifi();
    linux.add_access_point("phone", "Phone");
    std::fs::remove_dir(linux.paths.secrets()).unwrap();
    let refusal = linux.set_hotspot("Phone", PASSWORD).failed();
    assert!(refusal.contains("keychain") && refusal.contains("create the folder"), "{refusal}");
    linux.run(&["hotspot", "off"]).ok();

    let login = linux.write("login", "made up").display().to_string();
    let keyring =
        "exec gnome-keyring-daemon --foreground --unlock --components=secrets <\"$0\" 2>&1";
    linux.spawn(&["sh", "-c", keyring, &login]);
    eventually("the keychain", || linux.answers("org.freedesktop.secrets"));
    linux.set_hotspot("Phone", PASSWORD).ok();
    assert!(linux.files_holding(PASSWORD).is_empty());

    linux.serve();
    linux.tell("SessionStart");
    linux.logind("LidClosed", "true");
    linux.go_offline();
    eventually("the join", || linux.status("hotspot")["last_join"]["ok"] == true);
    linux.go_offline();
    linux.wait_for_state("hotspot", "waiting for the phone's signal");
    linux.wait_for_probes();
    assert_eq!(linux.calls("networkmanager", JOIN), 1);
    linux.run(&["hotspot", "off"]).ok();
}

//! Promise 6: every change to the machine has an undo, which is recorded before the change.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Stdio;

use fastrand::Rng;
use testkit::Home;

const SETTINGS: &str = ".claude/settings.json";

/// The user's files, as they were before pauseless touched any.
pub struct Snapshot(BTreeMap<PathBuf, Option<Vec<u8>>>);

/// Runs the real `enable` over random settings, and may kill it just after its first change.
pub fn enable(home: &Home, rng: &mut Rng) -> Snapshot {
    for manager in ["systemctl", "launchctl"] {
        home.install(manager, "exit 1");
    }
    let mut members = [
        r#""model": "opus""#,
        r#""env": { "EDITOR": "vi" }"#,
        r#""idleCompaction": true"#,
        r#""hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}"#,
    ];
    rng.shuffle(&mut members);
    let separator = rng.choice([",", ",\n  ", ",\r\n\t"]).unwrap();
    home.write(SETTINGS, format!("{{{}}}\n", members[..rng.usize(..=4)].join(separator)));
    let before = Snapshot::of(home);

    let mut command =
        home.command(&["enable", "--mode", rng.choice(["base-url", "proxy"]).unwrap()]);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    if rng.bool() {
        let settings = home.read(SETTINGS);
        while home.read(SETTINGS) == settings && child.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
        child.kill().unwrap();
    }
    child.wait().unwrap();
    home.end_processes();
    assert!(Snapshot::of(home).0 != before.0, "`enable` changed nothing");
    before
}

pub fn check_disable(home: &Home, before: &Snapshot) {
    home.run(&["disable"]).ok();
    home.end_processes();
    let after = Snapshot::of(home);
    let paths = before.0.keys().chain(after.0.keys());
    let changed: BTreeSet<_> =
        paths.filter(|path| before.0.get(*path) != after.0.get(*path)).collect();
    assert!(changed.is_empty(), "not undone: {changed:?}");
}

impl Snapshot {
    fn of(home: &Home) -> Self {
        let all = walkdir::WalkDir::new(&home.root).into_iter();
        let paths = all.filter_entry(|entry| entry.path() != home.paths.data).flatten();
        Self(paths.map(|entry| (entry.path().into(), std::fs::read(entry.path()).ok())).collect())
    }
}

//! Promise 6: every change to the computer has an undo, which is recorded before the change.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Stdio;

use fastrand::Rng;
use testkit::Home;

const SETTINGS: &str = ".claude/settings.json";
const CONFIG: &str = ".codex/config.toml";

/// The user's files, as they were before pauseless touched any.
pub struct Snapshot(BTreeMap<PathBuf, Option<Vec<u8>>>);

/// Runs the real `enable` over random settings.
pub fn enable_claude(home: &Home, rng: &mut Rng) -> Snapshot {
    let mut members = [
        r#""model": "opus""#,
        r#""env": { "EDITOR": "vi" }"#,
        r#""idleCompaction": true"#,
        r#""hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}"#,
    ];
    rng.shuffle(&mut members);
    let separator = rng.choice([",", ",\n  ", ",\r\n\t"]).unwrap();
    home.write(SETTINGS, format!("{{{}}}\n", members[..rng.usize(..=4)].join(separator)));
    let mode = rng.choice(["--mode=base-url", "--mode=proxy"]).unwrap();
    enable(home, mode, SETTINGS, rng)
}

/// The same for Codex.
pub fn enable_codex(home: &Home, rng: &mut Rng) -> Snapshot {
    home.install("codex", "echo codex-cli 0.177.4");
    let mut tables = [
        "[analytics]  # mine\nenabled = false\n",
        "[[hooks.Stop]]\nhooks = [{ type = 'command', command = 'true' }]\n",
        "[mcp_servers.docs]\ncommand = \"docs\"\n",
    ];
    rng.shuffle(&mut tables);
    let text = format!("model = 'gpt-6.2-sol'\n{}", tables[..rng.usize(..=3)].join("\n"));
    home.write(CONFIG, text.replace('\n', rng.choice(["\n", "\r\n"]).unwrap()));
    enable(home, "--agent=codex", CONFIG, rng)
}

/// It may be killed just after it has changed `file`.
fn enable(home: &Home, option: &str, file: &str, rng: &mut Rng) -> Snapshot {
    for manager in ["systemctl", "launchctl"] {
        home.install(manager, "exit 1");
    }
    let before = Snapshot::of(home);
    let mut command = home.command(&["enable", option]);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    if rng.bool() {
        let settings = home.read(file);
        while home.read(file) == settings && child.try_wait().unwrap().is_none() {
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

//! The undo journal's version 2, as pauseless 0.2.0 wrote it for both agents on Linux.
//!
//! `journal-2.json` has the user's files before `enable`, and all files after it. Only the home
//! folder, the program and the gateway's address were replaced by placeholders. It never changes.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use store::journal::Journal;
use testkit::Home;

/// The texts of files, by their paths under `HOME`.
#[derive(Deserialize)]
struct Fixture {
    before: BTreeMap<String, String>,
    after: BTreeMap<String, String>,
}

#[test]
fn a_journal_of_0_2_0_opens_whole_and_disable_undoes_it() {
    let home = Home::new("http://127.0.0.1:1");
    ["systemctl", "launchctl"].iter().for_each(|name| home.install(name, "exit 0"));
    let text = include_str!("journal-2.json")
        .replace("{program}", Home::binary().to_str().unwrap())
        .replace("{home}", home.root.to_str().unwrap())
        .replace("{address}", &home.address.to_string());
    let Fixture { before, after } = serde_json::from_str(&text).unwrap();
    after.iter().for_each(|(path, text)| _ = home.write(path, text));

    let written: Value = serde_json::from_str(&after["pauseless/undo.json"]).unwrap();
    let entries = Journal::read(&home.paths).unwrap();
    assert_eq!((&written["version"], entries.len()), (&Value::from(2), 17));
    assert_eq!(serde_json::to_value(entries).unwrap(), written["entries"]);

    home.run(&["disable"]).ok();
    assert_eq!(Journal::read(&home.paths).unwrap(), []);
    assert!(!home.paths.installation().exists());
    // On macOS, `disable` looks for launchd's file in place of systemd's.
    let is_checked = |path: &&String| {
        !path.starts_with("pauseless/") && (cfg!(target_os = "linux") || !path.contains("systemd"))
    };
    for path in after.keys().filter(is_checked) {
        let now = std::fs::read_to_string(home.root.join(path)).ok();
        assert_eq!(now.as_ref(), before.get(path), "{path}");
    }
}

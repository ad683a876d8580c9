//! No words of Rust's, serde's or the system's reach the user.

use std::path::Path;
use std::sync::LazyLock;

use config::{Edit, Settings};
use regex::Regex;
use testkit::{Home, Ran};

#[track_caller]
pub fn assert_plain(text: &str) {
    static RAW: LazyLock<Regex> = LazyLock::new(|| {
        let patterns = [
            r"os error|\$0\.00 \(|\d\.\.=|invalid digit|Error code|panicked|at line \d+ column",
            r"\b(Some|Ok|Err|ExitStatus|Os)[(]|\b[A-Z]\w+ \{ \w+:",
            r"\b[uif](8|16|32|64|size)\b|invalid (type|length)|invalid value:|, expected |wanted ",
            r"unknown (field|variant)|missing field|untagged|\bstruct\b",
        ];
        Regex::new(&patterns.join("|")).unwrap()
    });
    assert_eq!(RAW.find(text).map(|found| found.as_str()), None, "in: {text}");
}

#[test]
fn any_wrong_value_of_any_setting_is_refused_in_plain_words() {
    let home = crate::terminal::home(crate::terminal::NOWHERE);
    let names = config::get(&Settings::default(), "").unwrap().into_iter().map(|(name, _)| name);
    let others =
        ["idle", "models", "models.x", "models.x.input", "models.x.surcharge", "overflow.models.x"];
    let mut refusals = 0;
    for name in names.chain(others.map(String::from)) {
        for value in [
            "x",
            "\"3\"",
            "-1",
            "1.5",
            "99999999999",
            "true",
            "[1]",
            "[\"x\"]",
            "{}",
            "{a=1}",
            "2027-01-01",
        ] {
            if let Err(error) = Edit::Set(&[(&name, value)]).preview(&home.paths) {
                assert_plain(&format!("{name} = {value}: {error}"));
                refusals += 1;
            }
        }
    }
    assert!(refusals > 300, "{refusals}");
}

#[test]
fn a_slip_in_the_file_gets_its_remedy() {
    for (text, remedy) in [
        ("[idle\nmode = \"off\"", "[name]"),
        ("[idle]\nmode", "name = value"),
        ("[idle]\nmode: \"off\"", "name = value"),
        ("[idle]\nmode =", "quoted"),
        ("[idle]\nmode = off", "quoted"),
        ("[idle]\nmode = “off”", "quote"),
        ("[idle]\nmode = \"off", "quote at each end"),
        ("[idle]\nmode = false", "auto, ask"),
        ("[idle]\nnotify = yes", "quoted"),
        ("[idle]\nnotify = \"true\"", "without the quotes"),
        ("[idle]\nnotify = 1", "true or false"),
        ("[idle]\n[idle]", "twice"),
        ("idle = true", "a section"),
        ("[handoff]\nmin_files = -1", "whole number"),
        ("[compaction]\nexclude = [\"/a\" \"/b\"]", "commas"),
        ("[compaction]\ninstructions = \"C:\\dir\"", "backslash"),
        ("[events]\ntriggers = \"size\"", "a list"),
    ] {
        let error = Settings::parse(text, Path::new("config.toml")).unwrap_err().to_string();
        assert_plain(&error);
        assert!(error.contains(remedy), "{text}: {error}");
    }
}

#[test]
fn a_damaged_database_is_named_with_its_remedy() {
    let home = crate::terminal::home(crate::terminal::NOWHERE);
    for (path, command) in [(home.paths.ledger(), "stats"), (home.paths.archive(), "recall word")] {
        std::fs::write(&path, "not a database, ".repeat(500)).unwrap();
        let complaint = home.run(&Vec::from_iter(command.split(' '))).failed();
        assert_plain(&complaint);
        assert!(complaint.contains(path.to_str().unwrap()), "{complaint}");
        assert!(complaint.ends_with("move it away, and start again\n"), "{complaint}");
    }
}

#[test]
fn the_systems_errors_name_what_failed() {
    let home = crate::terminal::home(crate::terminal::NOWHERE);
    let script = r#"mkdir gone && cd gone && rmdir ../gone && exec "$0" off --repository"#;
    let in_deleted = Ran::of(home.program("sh").args(["-c", script]).arg(Home::binary()), "");
    assert!(in_deleted.failed().contains("has been deleted"));

    std::fs::remove_file(&home.paths.settings).unwrap();
    std::fs::create_dir(&home.paths.settings).unwrap();
    let complaint = home.run(&["config", "get"]).failed();
    assert_plain(&complaint);
    assert!(complaint.contains("config.toml"), "{complaint}");
}

//! `pauseless config`, and the settings file as people save it.

use config::Settings;
use config::compaction::Threshold;
use config::units::Tokens;
use testkit::{Home, Ran};

fn with_file(contents: impl AsRef<[u8]>) -> Home {
    let home = Home::new("http://127.0.0.1:1");
    std::fs::write(&home.paths.settings, contents).unwrap();
    std::fs::remove_file(home.paths.accepted_settings()).unwrap();
    home
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "intercept = \"base-url\"\n[compaction]\nthreshold = 250000\nform = \"text\"\nnotices = false\n";
    let expected = Settings::load(&with_file(clean).paths).unwrap();
    assert_eq!(expected.compaction.threshold, Threshold::Fixed(Tokens(250_000)));
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for variant in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")).into_bytes(),
        clean.to_uppercase().into_bytes(),
        clean.replace("250000", "\" 250K \"").into_bytes(),
        clean.replace("250000", "\"0.25m\"").into_bytes(),
        clean.replace("250000", "250_000").into_bytes(),
        utf16,
    ] {
        assert_eq!(Settings::load(&with_file(&variant).paths).unwrap(), expected, "{variant:?}");
    }
}

#[test]
fn a_mistake_is_named_with_its_line_and_its_remedy() {
    for (file, line, remedy) in [
        ("\n[compaction]\ntreshold = 1", 3, "threshold`?"),
        ("[compacton]\n", 1, "`compaction`?"),
        ("threshold = \"300k\"", 1, "`compaction.threshold`?"),
        ("[compaction]\nthreshold = 400", 2, "\"400k\""),
        ("[compaction]\nthreshold = -5", 2, "\"400k\""),
        ("[compaction]\n\nform = \"txt\"", 3, "auto, text"),
        ("[compaction]\nmin_interval = 30", 2, "\"30m\""),
        ("listen = \"0.0.0.0:7788\"", 1, "loopback"),
        ("[upstream]\nurl = \"api.anthropic.com\"", 2, "https://"),
        ("[upstream]\nurl = \"http://localhost:7788\"", 2, "own address"),
        ("# é\n[compaction]\nthreshold = 400k", 3, "quoted"),
    ] {
        let home = with_file(file);
        for command in [&["config", "get"][..], &["serve"], &["run"]] {
            let complaint = home.run(command).failed();
            assert!(
                complaint.contains(&format!("config.toml, line {line}:"))
                    && complaint.contains(remedy),
                "{file}: {complaint}"
            );
        }
    }
}

#[test]
fn set_keeps_comments_and_changes_nothing_when_it_refuses() {
    let original = "# mine\n[compaction]\nthreshold = \"300k\" # tuned\n";
    let home = with_file(original);
    let file = || std::fs::read_to_string(&home.paths.settings).unwrap();
    assert!(
        home.run(&["config", "set", "compaction.treshold", "5k"]).failed().contains("threshold`?")
    );
    assert!(
        home.run(&["config", "set", "compaction.threshold", "soon"]).failed().contains("\"auto\"")
    );
    assert!(home.run(&["config", "get", "compaction.treshold"]).failed().contains("threshold`?"));
    assert_eq!(file(), original);

    home.run(&["config", "set", "compaction.threshold", "250k"]).ok();
    assert_eq!(file(), original.replace("300k", "250k"));
    assert_eq!(home.run(&["config", "get", "compaction.threshold"]).ok(), "250k\n");
    for text in ["echo \"a\" 'b'\n[x]", "42"] {
        home.run(&["config", "set", "events.command", text]).ok();
        assert_eq!(home.run(&["config", "get", "events.command"]).ok(), format!("{text}\n"));
    }
    home.run(&["config", "unset", "compaction.threshold"]).ok();
    assert_eq!(home.run(&["config", "get", "compaction.threshold"]).ok(), "auto\n");
}

#[test]
fn edit_checks_the_result_and_a_running_gateway_outlives_a_mistake() {
    let home = Home::new("http://127.0.0.1:1");
    home.serve();
    home.install("editor", r#"echo "[stoarge]" >> "$2""#);
    let edit = Ran::of(home.command(&["config", "edit"]).env("EDITOR", "editor --wait"), "");
    assert!(edit.failed().contains("`storage`?"));
    assert!(home.run(&["status"]).ok().contains("`storage`?"));
    assert_eq!(home.status().upstream, "http://127.0.0.1:1");
}

#[test]
fn debug_lines_follow_the_setting_at_once_unless_the_variable_is_set() {
    for (variable, expected) in [("", [false, true, false]), ("DEBUG", [true; 3])] {
        let home = Home::new("http://127.0.0.1:1");
        home.serve_with(home.command(&["serve", "--background"]).env("PAUSELESS_LOG", variable));
        let logged = ["info", "debug", "info"].map(|level| {
            let before = home.log().len();
            home.run(&["config", "set", "log.level", level]).ok();
            home.status();
            home.log()[before..].contains("DEBUG read the settings")
        });
        assert_eq!(logged, expected, "{}", home.log());
    }
}

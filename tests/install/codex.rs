//! `enable` for Codex, alone and beside Claude Code.

use std::fs;

use serde_json::{Value, json};
use sim::{Config, Script, Sim};
use testkit::codex::{self, Exec, KEY, Login};

use testkit::{Ran, Screen};

use crate::install::support::{Computer, NOWHERE, SETTINGS};

const CONFIG: &str = ".codex/config.toml";
const ENABLE: [&str; 2] = ["enable", "--agent=codex"];
const THEIRS: &str = r#"# Mine
model = "gpt-6.2-sol"
openai_base_url   = 'http://127.0.0.1:2/corp'  # at work

[[hooks.Stop]]
hooks = [{ type = "command", command = "say done" }]

[mcp_servers.docs]  # keep
command = "docs"
"#;

fn computer() -> Computer {
    let computer = Computer::new(NOWHERE);
    computer.install("codex", "echo codex-cli 0.177.4");
    computer
}

fn config(computer: &Computer) -> Value {
    ::codex::app::toml::read(&computer.root.join(CONFIG)).unwrap()
}

#[test]
fn disable_gives_back_every_byte_of_files_as_users_save_them() {
    let computer = computer();
    let windows = format!("\u{feff}{}", THEIRS.replace('\n', "\r\n"));
    let inline = "hooks = { Stop = [] }\nmcp_servers.pauseless.command = 'pauseless'";
    for text in
        [None, Some(""), Some(THEIRS), Some(THEIRS.trim_end()), Some(&windows), Some(inline)]
    {
        text.into_iter().for_each(|text| _ = computer.write(CONFIG, text));
        let before = computer.snapshot();
        assert!(computer.run(&ENABLE).ok().contains("threads that are open keep"));
        let url = config(&computer)["openai_base_url"].as_str().unwrap().to_owned();
        assert!(url.starts_with(&computer.url()) && url.ends_with("/v1"));
        assert_eq!(url.contains("/route/"), text.is_some_and(|it| it.contains("corp")));
        assert_eq!(config(&computer)["hooks"]["state"].as_object().unwrap().len(), 7);
        assert!(computer.run(&["enable"]).ok().contains("Nothing was changed"), "{text:?}");
        // Nor does Claude Code's upstream concern it.
        computer.set(&[("upstream.url", &format!("http://{}", testkit::free_address()))]);
        assert_eq!(computer.problems(), json!([]));
        computer.run(&["disable"]).ok();
        assert_eq!((computer.snapshot(), computer.gateway_pid()), (before, None));
    }
}

#[test]
fn what_was_changed_since_stays_and_a_later_hook_keeps_its_trust() {
    let computer = computer();
    let real = computer.write("dotfiles/codex.toml", THEIRS);
    fs::create_dir(computer.root.join(".codex")).unwrap();
    std::os::unix::fs::symlink(&real, computer.root.join(CONFIG)).unwrap();
    computer.run(&ENABLE).ok();
    let key = |index| format!("{}:stop:{index}:0", computer.root.join(CONFIG).display());
    let later = |index| {
        format!(
            "\n# Later\n[[hooks.Stop]]\nhooks = [{{ type = \"command\", command = \"later\" }}]\n\n\
             [hooks.state.\"{}\"]\ntrusted_hash = \"theirs\"\n",
            key(index)
        )
    };
    let edited = computer.read(CONFIG).replace("gpt-6.2-sol", "gpt-6-luna");
    let edited =
        edited.replace("[mcp_servers.pauseless]\n", "[mcp_servers.pauseless]\nenabled = false\n");
    computer.write(CONFIG, edited + &later(2));
    assert_eq!(computer.problems(), json!([]));
    computer.run(&["disable"]).ok();
    assert_eq!(computer.read(CONFIG), THEIRS.replace("gpt-6.2-sol", "gpt-6-luna") + &later(1));
    assert!(computer.root.join(CONFIG).is_symlink());
}

#[test]
fn a_copy_from_another_computer_is_found_and_restored() {
    let computer = computer();
    for theirs in ["model = 'x'\n", THEIRS] {
        let other = self::computer();
        other.write(CONFIG, theirs);
        other.run(&ENABLE).ok();
        let (copy, address) = (other.read(CONFIG), other.address.to_string());
        drop(other);
        computer.write(CONFIG, &copy);
        let ran = computer.run(&["doctor"]);
        assert!(ran.code == Some(1) && ran.stdout.contains("Codex cannot work"), "{ran:#?}");
        computer.run(&ENABLE).ok();
        assert!(!computer.read(CONFIG).contains(&address) && computer.problems() == json!([]));
        computer.write(CONFIG, &copy);
        computer.run(&["disable"]).ok();
        assert_eq!(computer.read(CONFIG).replace('"', "'"), theirs.replace('"', "'"));

        let own = "http://127.0.0.1:4/v1";
        computer.write(CONFIG, &copy);
        computer.write(
            CONFIG,
            copy.replacen(config(&computer)["openai_base_url"].as_str().unwrap(), own, 1),
        );
        computer.run(&["disable"]).ok();
        assert_eq!(config(&computer)["openai_base_url"], own);
        assert!(!computer.read(CONFIG).contains("pauseless"));
    }
}

const PROFILE: &str = ".codex/work.config.toml";
const PROVIDERS: &str = r#"model_provider = "corp"

[model_providers.corp]
name = "Corp"
base_url = 'http://127.0.0.1:2/corp/v1'  # at work
experimental_bearer_token = "hunter2"

[model_providers."no.url"]
name = "Plain"

[model_providers.signed]
base_url = "http://127.0.0.1:2/signed"
aws = {}
"#;
const INLINE: &str = "model_providers.corp = { base_url = 'http://127.0.0.1:2/work' }\n";

#[test]
fn the_providers_of_the_main_file_and_of_profiles_are_led_here_and_restored() {
    let computer = computer();
    let url = |file, id: &str| {
        let settings = ::codex::app::toml::read(&computer.root.join(file)).unwrap();
        settings["model_providers"][id]["base_url"].as_str().unwrap().to_owned()
    };
    let upstream = |file, id| {
        let (_, route) = config::routes::read_url(&url(file, id)).unwrap();
        config::routes::load(&computer.paths, &route.unwrap()).unwrap().openai_url.to_string()
    };
    computer.write(".codex/other.config.toml", "model = 'x'");
    computer.write(".codex/broken.config.toml", "[");
    for save in [str::to_owned, |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        computer.write(CONFIG, save(PROVIDERS));
        computer.write(PROFILE, save(INLINE));
        let before = computer.snapshot();
        assert!(!computer.run(&["enable", "--agent=codex", "--dry-run"]).ok().contains("hunter2"));
        assert!(computer.run(&ENABLE).ok().contains("http://127.0.0.1:2"));
        assert_eq!(upstream(CONFIG, "corp"), "http://127.0.0.1:2/corp/v1");
        assert_eq!(upstream(PROFILE, "corp"), "http://127.0.0.1:2/work");
        assert_eq!(url(CONFIG, "no.url"), computer.url() + "/v1");
        assert_eq!(url(CONFIG, "signed"), "http://127.0.0.1:2/signed");
        assert_eq!(computer.read(".codex/other.config.toml"), "model = 'x'");
        assert!(computer.run(&["enable"]).ok().contains("Nothing was changed"));
        computer.run(&["disable"]).ok();
        assert_eq!(computer.snapshot(), before);
    }

    // The user moves a provider while it is enabled.
    computer.write(CONFIG, PROVIDERS);
    computer.run(&ENABLE).ok();
    let ours = url(CONFIG, "corp");
    computer.write(CONFIG, computer.read(CONFIG).replacen(&ours, "http://127.0.0.1:2/moved", 1));
    assert!(computer.problems().to_string().contains("model_providers"));
    computer.run(&ENABLE).ok();
    assert_eq!(upstream(CONFIG, "corp"), "http://127.0.0.1:2/moved");
    computer.run(&["disable"]).ok();
    assert_eq!(url(CONFIG, "corp"), "http://127.0.0.1:2/moved");
    assert!(!computer.read(CONFIG).contains("pauseless"));
}

#[test]
fn a_provider_is_never_left_without_its_base_url() {
    let (computer, other) = (computer(), computer());
    other.write(CONFIG, PROVIDERS);
    other.write(PROFILE, INLINE);
    other.run(&ENABLE).ok();
    let copies = [CONFIG, PROFILE].map(|file| other.read(file));
    drop(other);
    computer.write(CONFIG, &copies[0]);
    computer.write(PROFILE, &copies[1]);
    computer.run(&["disable"]).ok();
    let plain = |text: &str| text.replace('"', "'");
    assert_eq!(plain(&computer.read(CONFIG)), plain(PROVIDERS));
    assert_eq!(plain(&computer.read(PROFILE)), INLINE);

    // One that the user has pointed at the gateway stays theirs.
    let by_hand = PROVIDERS.replace("http://127.0.0.1:2/corp", &computer.url());
    computer.write(CONFIG, &by_hand);
    computer.run(&ENABLE).ok();
    computer.run(&["disable"]).ok();
    assert_eq!(computer.read(CONFIG), by_hand);
}

#[test]
fn what_would_break_codex_is_refused_with_the_reason() {
    let computer = computer();
    for (text, reason) in [
        ("model_provider = 'azure'", "model_provider is \"azure\""),
        ("model_provider = 'ollama'", "define a provider with base_url"),
        ("a = 1\nkey = planted", "at line 2"),
        ("hooks = 1", "`hooks` must be an object"),
        ("openai_base_url = 'corp'", "not an http or https URL"),
    ] {
        computer.write(CONFIG, text);
        let before = computer.snapshot();
        let complaint = computer.run(&ENABLE).failed();
        assert!(complaint.contains(reason) && !complaint.contains("planted"), "{complaint}");
        assert_eq!(computer.snapshot(), before);
    }
    computer.write(CONFIG, "");
    assert!(
        computer
            .run(&["enable", "--agent=codex", "--mode=proxy"])
            .failed()
            .contains("only the mode")
    );
    let mut enable = computer.command(&ENABLE);
    enable.env("ALL_PROXY", "http://127.0.0.1:3");
    assert!(Ran::of(&mut enable, "").failed().contains("NO_PROXY=127.0.0.1"));
    // The proxy stays in the route for a shell that lacks it.
    Ran::of(enable.env("NO_PROXY", "127.0.0.1"), "").ok();
    assert!(computer.read(CONFIG).contains("/route/") && computer.problems() == json!([]));
}

#[test]
fn both_agents_share_one_service_and_each_can_go_alone() {
    let computer = computer();
    assert!(!computer.run(&["doctor"]).ok().to_lowercase().contains("claude"));
    computer.install("claude", "echo '2.1.358 (Claude Code)'");
    let before = computer.snapshot();
    for (first, last, file) in [("claude", "codex", CONFIG), ("codex", "claude", SETTINGS)] {
        computer.run(&["enable", "--mode=proxy"]).ok();
        let supervisor = control::daemon::supervisor_pid(&computer.paths);
        computer.run(&ENABLE).ok();
        assert!(computer.run(&["status"]).ok().contains("Claude Code in proxy mode and Codex"));
        let kept = computer.read(file);
        assert!(computer.run(&["disable", "--agent", first]).ok().contains("gateway stays"));
        assert!(computer.run(&["disable", "--agent", first]).ok().contains("Not enabled"));
        assert_eq!((computer.read(file), computer.problems()), (kept, json!([])));
        assert_eq!(control::daemon::supervisor_pid(&computer.paths), supervisor);
        computer.run(&["disable", "--agent", last]).ok();
        assert_eq!((&computer.snapshot(), computer.gateway_pid()), (&before, None));
    }
    computer.run(&["enable"]).ok();
    computer.run(&ENABLE).ok();
    let moved = testkit::free_address().to_string();
    computer.set(&[("listen", &moved)]);
    computer.run(&ENABLE).ok();
    assert!(computer.read(SETTINGS).contains(&moved) && computer.read(CONFIG).contains(&moved));
    // One agent's broken file does not keep the other's from being restored.
    let enabled = computer.read(CONFIG);
    computer.write(CONFIG, format!("{enabled}["));
    assert!(computer.run(&["disable"]).failed().contains("must be mended"));
    assert!(!computer.root.join(SETTINGS).exists() && computer.gateway_pid().is_some());
    computer.write(CONFIG, enabled);
    computer.run(&["uninstall"]).ok();
    assert_eq!(computer.snapshot(), before);
}

/// This test's process stands for Codex's background server.
#[test]
fn the_gateway_stays_for_an_open_thread_and_not_for_the_server_that_had_it() {
    let computer = computer();
    computer.run(&ENABLE).ok();
    let hook = |event| {
        let payload =
            json!({ "hook_event_name": event, "session_id": "one", "cwd": computer.project });
        Ran::of(&mut computer.command(&["hook", "--agent=codex"]), &payload.to_string()).ok();
    };
    hook("SessionStart");
    assert!(computer.run(&["disable"]).ok().contains("keeps serving"));
    hook("SessionEnd");
    testkit::eventually("the gateway's end", || computer.gateway_pid().is_none());
}

/// With the simulator as the user's own base URL.
fn real(login: Login, sim: &Sim) -> Computer {
    let computer = Computer::new(NOWHERE);
    computer.set(&[("upstream.openai_url", NOWHERE), ("upstream.chatgpt_url", NOWHERE)]);
    computer.install_codex(login, sim);
    let url = sim.openai_url();
    computer.write(CONFIG, format!("openai_base_url = \"{url}\"\n{}", computer.read(CONFIG)));
    computer
}

#[test]
#[ignore = "needs the real client"]
fn plain_codex_compacts_starts_the_gateway_and_works_after_disable() {
    for login in Login::BOTH {
        let sim = Sim::start(Config::default()).unwrap();
        sim.on("build it", Script::new().bash_loop(14, 20_000).answer("built"));
        let computer = real(login, &sim);
        computer.set(&[("compaction.threshold", "40k")]);
        let before = computer.read(CONFIG);
        computer.run(&ENABLE).ok();
        computer.kill_all();
        assert_eq!(Exec::run(computer.plain_codex(&[]), &["build it"]).answer(), "built");
        let conversation = computer.status().conversations.remove(0);
        // Only a trusted hook starts the gateway, and tells it the folder.
        assert!(conversation.swaps >= 1 && conversation.folder.is_some(), "{conversation:?}");
        assert!(
            sim.records()
                .iter()
                .any(|it| String::from_utf8_lossy(&it.body).contains("mcp__pauseless"))
        );
        assert!(computer.run(&["doctor"]).ok().contains("answers"));

        // Codex writes the file anew, in its own layout.
        Ran::of(&mut computer.plain_codex(&["mcp", "add", "docs", "--", "true"]), "").ok();
        assert_eq!(computer.problems(), json!([]));
        computer.run(&["disable"]).ok();
        let after = computer.read(CONFIG);
        assert_eq!(
            after.replace("\n[mcp_servers.docs]\ncommand = \"true\"\n", ""),
            before,
            "{after}"
        );
        assert_eq!(computer.gateway_pid(), None);
        Exec::run(computer.plain_codex(&[]), &["hello"]).answer();
    }
}

#[test]
#[ignore = "needs the real client"]
fn plain_codex_is_served_at_a_profiles_provider_and_told_when_it_is_not() {
    let (vendor, server) = (Sim::start(Config::default()), Sim::start(Config::default()));
    let (vendor, server) = (vendor.unwrap(), server.unwrap());
    server.on("build it", Script::new().bash_loop(14, 20_000).answer("built"));
    let computer = real(Login::ApiKey, &vendor);
    computer.set(&[("compaction.threshold", "40k")]);
    computer.write(PROFILE, "model_provider = 'corp'\n".to_owned() + &codex::provider(&server));
    let before = computer.read(PROFILE);
    computer.run(&ENABLE).ok();
    let exec = Exec::run(computer.plain_codex(&["-p", "work"]), &["build it"]);
    assert_eq!(exec.answer(), "built");
    assert!(computer.status().conversations[0].swaps >= 1);
    server.records().iter().for_each(|record| codex::assert_signed_for_provider(record));

    let table = format!("model_providers.corp.base_url='{}'", server.openai_url());
    let screen =
        Screen::start_codex(&computer, &computer.plain_codex(&["-p", "work", "-c", &table]));
    screen.type_line("hello");
    screen.wait_for("provider is not behind the gateway");
    drop(screen);

    computer.run(&["disable"]).ok();
    // The TUI has added a table of its own.
    assert!(
        computer.read(PROFILE).starts_with(&before)
            && !computer.read(PROFILE).contains("pauseless")
    );
    let resumed =
        Exec::run(computer.plain_codex(&["-p", "work"]), &["resume", exec.thread(), "more"]);
    resumed.answer();
}

#[test]
#[ignore = "needs the real client"]
fn the_live_trial_reports_what_the_api_does() {
    for login in Login::BOTH {
        let sim = Sim::start(Config::default()).unwrap();
        let step =
            r#"text((await tools.exec_command({cmd: "sh step.sh", yield_time_ms: 30000})).output)"#;
        sim.on(
            "sh step.sh",
            (0..6).fold(Script::new(), |script, _| script.exec(step)).answer("done"),
        );
        let computer = real(login, &sim);
        computer.run(&ENABLE).ok();
        let report = computer.run(&["doctor", "--live", "--agent=codex", "--yes"]).ok();
        println!("{report}");
        for finding in [
            "accepted in text form",
            "ok       input_transformations",
            "ok       cache: keep-warm read",
        ] {
            assert!(report.contains(finding) && !report.contains(KEY), "{finding}");
        }
        assert_eq!(computer.status().requests, 0);
    }
}

//! `enable` for Codex, alone and beside Claude Code.

use std::fs;

use serde_json::{Value, json};
use sim::{Config, Script, Sim};
use testkit::codex::{self, Exec, KEY, Login};

use testkit::{Ran, Screen};

use crate::install::support::{Machine, NOWHERE, SETTINGS};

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

fn machine() -> Machine {
    let machine = Machine::new(NOWHERE);
    machine.install("codex", "echo codex-cli 0.177.4");
    machine
}

fn config(machine: &Machine) -> Value {
    ::codex::app::toml::read(&machine.root.join(CONFIG)).unwrap()
}

#[test]
fn disable_gives_back_every_byte_of_files_as_users_save_them() {
    let machine = machine();
    let windows = format!("\u{feff}{}", THEIRS.replace('\n', "\r\n"));
    let inline = "hooks = { Stop = [] }\nmcp_servers.pauseless.command = 'pauseless'";
    for text in
        [None, Some(""), Some(THEIRS), Some(THEIRS.trim_end()), Some(&windows), Some(inline)]
    {
        text.into_iter().for_each(|text| _ = machine.write(CONFIG, text));
        let before = machine.snapshot();
        assert!(machine.run(&ENABLE).ok().contains("threads that are open keep"));
        let url = config(&machine)["openai_base_url"].as_str().unwrap().to_owned();
        assert!(url.starts_with(&machine.url()) && url.ends_with("/v1"));
        assert_eq!(url.contains("/route/"), text.is_some_and(|it| it.contains("corp")));
        assert_eq!(config(&machine)["hooks"]["state"].as_object().unwrap().len(), 7);
        assert!(machine.run(&["enable"]).ok().contains("Nothing was changed"), "{text:?}");
        // Nor does Claude Code's upstream concern it.
        machine.set(&[("upstream.url", &format!("http://{}", testkit::free_address()))]);
        assert_eq!(machine.problems(), json!([]));
        machine.run(&["disable"]).ok();
        assert_eq!((machine.snapshot(), machine.gateway_pid()), (before, None));
    }
}

#[test]
fn what_was_changed_since_stays_and_a_later_hook_keeps_its_trust() {
    let machine = machine();
    let real = machine.write("dotfiles/codex.toml", THEIRS);
    fs::create_dir(machine.root.join(".codex")).unwrap();
    std::os::unix::fs::symlink(&real, machine.root.join(CONFIG)).unwrap();
    machine.run(&ENABLE).ok();
    let key = |index| format!("{}:stop:{index}:0", machine.root.join(CONFIG).display());
    let later = |index| {
        format!(
            "\n# Later\n[[hooks.Stop]]\nhooks = [{{ type = \"command\", command = \"later\" }}]\n\n\
             [hooks.state.\"{}\"]\ntrusted_hash = \"theirs\"\n",
            key(index)
        )
    };
    let edited = machine.read(CONFIG).replace("gpt-6.2-sol", "gpt-6-luna");
    let edited =
        edited.replace("[mcp_servers.pauseless]\n", "[mcp_servers.pauseless]\nenabled = false\n");
    machine.write(CONFIG, edited + &later(2));
    assert_eq!(machine.problems(), json!([]));
    machine.run(&["disable"]).ok();
    assert_eq!(machine.read(CONFIG), THEIRS.replace("gpt-6.2-sol", "gpt-6-luna") + &later(1));
    assert!(machine.root.join(CONFIG).is_symlink());
}

#[test]
fn a_copy_from_another_machine_is_found_and_restored() {
    let machine = machine();
    for theirs in ["model = 'x'\n", THEIRS] {
        let other = self::machine();
        other.write(CONFIG, theirs);
        other.run(&ENABLE).ok();
        let (copy, address) = (other.read(CONFIG), other.address.to_string());
        drop(other);
        machine.write(CONFIG, &copy);
        let ran = machine.run(&["doctor"]);
        assert!(ran.code == Some(1) && ran.stdout.contains("Codex cannot work"), "{ran:#?}");
        machine.run(&ENABLE).ok();
        assert!(!machine.read(CONFIG).contains(&address) && machine.problems() == json!([]));
        machine.write(CONFIG, &copy);
        machine.run(&["disable"]).ok();
        assert_eq!(machine.read(CONFIG).replace('"', "'"), theirs.replace('"', "'"));

        let own = "http://127.0.0.1:4/v1";
        machine.write(CONFIG, &copy);
        machine.write(
            CONFIG,
            copy.replacen(config(&machine)["openai_base_url"].as_str().unwrap(), own, 1),
        );
        machine.run(&["disable"]).ok();
        assert_eq!(config(&machine)["openai_base_url"], own);
        assert!(!machine.read(CONFIG).contains("pauseless"));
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
    let machine = machine();
    let url = |file, id: &str| {
        let settings = ::codex::app::toml::read(&machine.root.join(file)).unwrap();
        settings["model_providers"][id]["base_url"].as_str().unwrap().to_owned()
    };
    let upstream = |file, id| {
        let (_, route) = config::routes::read_url(&url(file, id)).unwrap();
        config::routes::load(&machine.paths, &route.unwrap()).unwrap().openai_url.to_string()
    };
    machine.write(".codex/other.config.toml", "model = 'x'");
    machine.write(".codex/broken.config.toml", "[");
    for save in [str::to_owned, |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        machine.write(CONFIG, save(PROVIDERS));
        machine.write(PROFILE, save(INLINE));
        let before = machine.snapshot();
        assert!(!machine.run(&["enable", "--agent=codex", "--dry-run"]).ok().contains("hunter2"));
        assert!(machine.run(&ENABLE).ok().contains("http://127.0.0.1:2"));
        assert_eq!(upstream(CONFIG, "corp"), "http://127.0.0.1:2/corp/v1");
        assert_eq!(upstream(PROFILE, "corp"), "http://127.0.0.1:2/work");
        assert_eq!(url(CONFIG, "no.url"), machine.url() + "/v1");
        assert_eq!(url(CONFIG, "signed"), "http://127.0.0.1:2/signed");
        assert_eq!(machine.read(".codex/other.config.toml"), "model = 'x'");
        assert!(machine.run(&["enable"]).ok().contains("Nothing was changed"));
        machine.run(&["disable"]).ok();
        assert_eq!(machine.snapshot(), before);
    }

    // The user moves a provider while it is enabled.
    machine.write(CONFIG, PROVIDERS);
    machine.run(&ENABLE).ok();
    let ours = url(CONFIG, "corp");
    machine.write(CONFIG, machine.read(CONFIG).replacen(&ours, "http://127.0.0.1:2/moved", 1));
    assert!(machine.problems().to_string().contains("model_providers"));
    machine.run(&ENABLE).ok();
    assert_eq!(upstream(CONFIG, "corp"), "http://127.0.0.1:2/moved");
    machine.run(&["disable"]).ok();
    assert_eq!(url(CONFIG, "corp"), "http://127.0.0.1:2/moved");
    assert!(!machine.read(CONFIG).contains("pauseless"));
}

#[test]
fn a_provider_is_never_left_without_its_base_url() {
    let (machine, other) = (machine(), machine());
    other.write(CONFIG, PROVIDERS);
    other.write(PROFILE, INLINE);
    other.run(&ENABLE).ok();
    let copies = [CONFIG, PROFILE].map(|file| other.read(file));
    drop(other);
    machine.write(CONFIG, &copies[0]);
    machine.write(PROFILE, &copies[1]);
    machine.run(&["disable"]).ok();
    let plain = |text: &str| text.replace('"', "'");
    assert_eq!(plain(&machine.read(CONFIG)), plain(PROVIDERS));
    assert_eq!(plain(&machine.read(PROFILE)), INLINE);

    // One that the user has pointed at the gateway stays theirs.
    let by_hand = PROVIDERS.replace("http://127.0.0.1:2/corp", &machine.url());
    machine.write(CONFIG, &by_hand);
    machine.run(&ENABLE).ok();
    machine.run(&["disable"]).ok();
    assert_eq!(machine.read(CONFIG), by_hand);
}

#[test]
fn what_would_break_codex_is_refused_with_the_reason() {
    let machine = machine();
    for (text, reason) in [
        ("model_provider = 'azure'", "model_provider is \"azure\""),
        ("model_provider = 'ollama'", "define a provider with base_url"),
        ("a = 1\nkey = planted", "at line 2"),
        ("hooks = 1", "`hooks` must be an object"),
        ("openai_base_url = 'corp'", "not an http or https URL"),
    ] {
        machine.write(CONFIG, text);
        let before = machine.snapshot();
        let complaint = machine.run(&ENABLE).failed();
        assert!(complaint.contains(reason) && !complaint.contains("planted"), "{complaint}");
        assert_eq!(machine.snapshot(), before);
    }
    machine.write(CONFIG, "");
    assert!(
        machine
            .run(&["enable", "--agent=codex", "--mode=proxy"])
            .failed()
            .contains("only the mode")
    );
    let mut enable = machine.command(&ENABLE);
    enable.env("ALL_PROXY", "http://127.0.0.1:3");
    assert!(Ran::of(&mut enable, "").failed().contains("NO_PROXY=127.0.0.1"));
    // The proxy stays in the route for a shell that lacks it.
    Ran::of(enable.env("NO_PROXY", "127.0.0.1"), "").ok();
    assert!(machine.read(CONFIG).contains("/route/") && machine.problems() == json!([]));
}

#[test]
fn both_agents_share_one_service_and_each_can_go_alone() {
    let machine = machine();
    assert!(!machine.run(&["doctor"]).ok().to_lowercase().contains("claude"));
    machine.install("claude", "echo '2.1.358 (Claude Code)'");
    let before = machine.snapshot();
    for (first, last, file) in [("claude", "codex", CONFIG), ("codex", "claude", SETTINGS)] {
        machine.run(&["enable", "--mode=proxy"]).ok();
        let supervisor = control::daemon::supervisor_pid(&machine.paths);
        machine.run(&ENABLE).ok();
        assert!(machine.run(&["status"]).ok().contains("Claude Code in proxy mode and Codex"));
        let kept = machine.read(file);
        assert!(machine.run(&["disable", "--agent", first]).ok().contains("gateway stays"));
        assert!(machine.run(&["disable", "--agent", first]).ok().contains("Not enabled"));
        assert_eq!((machine.read(file), machine.problems()), (kept, json!([])));
        assert_eq!(control::daemon::supervisor_pid(&machine.paths), supervisor);
        machine.run(&["disable", "--agent", last]).ok();
        assert_eq!((&machine.snapshot(), machine.gateway_pid()), (&before, None));
    }
    machine.run(&["enable"]).ok();
    machine.run(&ENABLE).ok();
    let moved = testkit::free_address().to_string();
    machine.set(&[("listen", &moved)]);
    machine.run(&ENABLE).ok();
    assert!(machine.read(SETTINGS).contains(&moved) && machine.read(CONFIG).contains(&moved));
    // One agent's broken file does not keep the other's from being restored.
    let enabled = machine.read(CONFIG);
    machine.write(CONFIG, format!("{enabled}["));
    assert!(machine.run(&["disable"]).failed().contains("must be mended"));
    assert!(!machine.root.join(SETTINGS).exists() && machine.gateway_pid().is_some());
    machine.write(CONFIG, enabled);
    machine.run(&["uninstall"]).ok();
    assert_eq!(machine.snapshot(), before);
}

/// This test's process stands for Codex's background server.
#[test]
fn the_gateway_stays_for_an_open_thread_and_not_for_the_server_that_had_it() {
    let machine = machine();
    machine.run(&ENABLE).ok();
    let hook = |event| {
        let payload =
            json!({ "hook_event_name": event, "session_id": "one", "cwd": machine.project });
        Ran::of(&mut machine.command(&["hook", "--agent=codex"]), &payload.to_string()).ok();
    };
    hook("SessionStart");
    assert!(machine.run(&["disable"]).ok().contains("keeps serving"));
    hook("SessionEnd");
    testkit::eventually("the gateway's end", || machine.gateway_pid().is_none());
}

/// With the simulator as the user's own base URL.
fn real(login: Login, sim: &Sim) -> Machine {
    let machine = Machine::new(NOWHERE);
    machine.set(&[("upstream.openai_url", NOWHERE), ("upstream.chatgpt_url", NOWHERE)]);
    machine.install_codex(login, sim);
    let url = sim.openai_url();
    machine.write(CONFIG, format!("openai_base_url = \"{url}\"\n{}", machine.read(CONFIG)));
    machine
}

#[test]
#[ignore = "needs the real client"]
fn plain_codex_compacts_starts_the_gateway_and_works_after_disable() {
    for login in Login::BOTH {
        let sim = Sim::start(Config::default()).unwrap();
        sim.on("build it", Script::new().bash_loop(14, 20_000).answer("built"));
        let machine = real(login, &sim);
        machine.set(&[("compaction.threshold", "40k")]);
        let before = machine.read(CONFIG);
        machine.run(&ENABLE).ok();
        machine.kill_all();
        assert_eq!(Exec::run(machine.plain_codex(&[]), &["build it"]).answer(), "built");
        let conversation = machine.status().conversations.remove(0);
        // Only a trusted hook starts the gateway, and tells it the folder.
        assert!(conversation.swaps >= 1 && conversation.folder.is_some(), "{conversation:?}");
        assert!(
            sim.records()
                .iter()
                .any(|it| String::from_utf8_lossy(&it.body).contains("mcp__pauseless"))
        );
        assert!(machine.run(&["doctor"]).ok().contains("answers"));

        // Codex writes the file anew, in its own layout.
        Ran::of(&mut machine.plain_codex(&["mcp", "add", "docs", "--", "true"]), "").ok();
        assert_eq!(machine.problems(), json!([]));
        machine.run(&["disable"]).ok();
        let after = machine.read(CONFIG);
        assert_eq!(
            after.replace("\n[mcp_servers.docs]\ncommand = \"true\"\n", ""),
            before,
            "{after}"
        );
        assert_eq!(machine.gateway_pid(), None);
        Exec::run(machine.plain_codex(&[]), &["hello"]).answer();
    }
}

#[test]
#[ignore = "needs the real client"]
fn plain_codex_is_served_at_a_profiles_provider_and_told_when_it_is_not() {
    let (vendor, server) = (Sim::start(Config::default()), Sim::start(Config::default()));
    let (vendor, server) = (vendor.unwrap(), server.unwrap());
    server.on("build it", Script::new().bash_loop(14, 20_000).answer("built"));
    let machine = real(Login::ApiKey, &vendor);
    machine.set(&[("compaction.threshold", "40k")]);
    machine.write(PROFILE, "model_provider = 'corp'\n".to_owned() + &codex::provider(&server));
    let before = machine.read(PROFILE);
    machine.run(&ENABLE).ok();
    let exec = Exec::run(machine.plain_codex(&["-p", "work"]), &["build it"]);
    assert_eq!(exec.answer(), "built");
    assert!(machine.status().conversations[0].swaps >= 1);
    server.records().iter().for_each(|record| codex::assert_signed_for_provider(record));

    let table = format!("model_providers.corp.base_url='{}'", server.openai_url());
    let screen = Screen::start_codex(&machine, &machine.plain_codex(&["-p", "work", "-c", &table]));
    screen.type_line("hello");
    screen.wait_for("provider is not behind the gateway");
    drop(screen);

    machine.run(&["disable"]).ok();
    // The TUI has added a table of its own.
    assert!(
        machine.read(PROFILE).starts_with(&before) && !machine.read(PROFILE).contains("pauseless")
    );
    let resumed =
        Exec::run(machine.plain_codex(&["-p", "work"]), &["resume", exec.thread(), "more"]);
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
        let machine = real(login, &sim);
        machine.run(&ENABLE).ok();
        let report = machine.run(&["doctor", "--live", "--agent=codex", "--yes"]).ok();
        println!("{report}");
        for finding in [
            "accepted in text form",
            "ok       input_transformations",
            "ok       cache: keep-warm read",
        ] {
            assert!(report.contains(finding) && !report.contains(KEY), "{finding}");
        }
        assert_eq!(machine.status().requests, 0);
    }
}

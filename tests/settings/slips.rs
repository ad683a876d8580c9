//! A slip in the settings sends nothing elsewhere and deletes nothing.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use sim::{Agent, AgentConfig, Aim, Config, Fault, Profile, Script, Sim};
use testkit::{Home, Ran, World};

/// A gateway that has taken the default upstream must get no request, so this is asserted first.
#[track_caller]
fn assert_upstream_kept(world: &World) {
    assert_eq!(world.home.status().upstream, world.sim.url());
}

fn get(home: &Home, name: &str) -> String {
    home.run(&["config", "get", name]).ok().trim().to_owned()
}

fn edit_by_hand(home: &Home, from: &str, to: &str) {
    let text = fs::read_to_string(&home.paths.settings).unwrap();
    assert!(text.contains(from), "{text}");
    fs::write(&home.paths.settings, text.replace(from, to)).unwrap();
}

#[tokio::test]
async fn an_emptied_deleted_or_broken_file_changes_no_upstream_also_across_a_restart() {
    let slips: [fn(&Home); 5] = [
        |home| fs::write(&home.paths.settings, "").unwrap(),
        |home| fs::write(&home.paths.settings, "\u{feff}\r\n").unwrap(),
        |home| fs::remove_file(&home.paths.settings).unwrap(),
        |home| edit_by_hand(home, "url =", "# url ="),
        |home| edit_by_hand(home, "[upstream]", "[upstraem]"),
    ];
    for (slip, while_down) in slips.into_iter().flat_map(|slip| [(slip, false), (slip, true)]) {
        let mut world = World::start(Config::default(), &[]);
        if while_down {
            world.restart_after(slip);
        } else {
            slip(&world.home);
        }
        for _ in 0..2 {
            assert_upstream_kept(&world);
            assert_eq!(world.home.status().problems.len(), 1);
            let mut agent = world.agent(AgentConfig::default());
            world.run(&mut agent, "hello").await;
            assert!(agent.errors.is_empty());
            world.restart();
        }
    }
}

#[test]
fn the_real_gateway_keeps_its_last_good_settings_when_the_file_is_emptied_or_broken() {
    let home = Home::new("http://127.0.0.1:1");
    home.set(&[("idle.mode", "off")]);
    home.serve();
    for text in ["", "[idle\n"] {
        fs::write(&home.paths.settings, text).unwrap();
        for _ in 0..2 {
            let settings: Value = home.client().get("/settings").unwrap();
            assert_eq!(settings["values"]["idle.mode"], "off");
            let status = home.status();
            assert_eq!((&*status.upstream, status.problems.len()), ("http://127.0.0.1:1", 1));
            home.kill_gateway();
            let listen = format!("--listen={}", home.address);
            home.serve_with(&mut home.command(&["serve", "--background", &listen]));
        }
    }
}

#[test]
fn a_file_cut_at_any_byte_leaks_and_deletes_nothing() {
    let home = Home::new("http://127.0.0.1:1");
    home.set(&[
        ("upstream.proxy", "http://127.0.0.1:2"),
        ("compaction.exclude", "['/private']"),
        ("overflow.provider", "openrouter"),
        ("overflow.url", "http://127.0.0.1:3/v1"),
        ("overflow.exclude", "['/secret']"),
        ("storage.keep", "1y"),
        ("storage.max_size", "20GB"),
        ("storage.enabled", "false"),
    ]);
    let whole = fs::read(&home.paths.settings).unwrap();
    let meant = config::Settings::load(&home.paths).unwrap();
    let mut readable = 0;
    for length in 0..whole.len() {
        fs::write(&home.paths.settings, &whole[..length]).unwrap();
        // After a syntax error the last good settings stay.
        let Ok(cut) = config::Settings::load(&home.paths) else { continue };
        readable += 1;
        assert_eq!(cut.upstream, meant.upstream, "{length}");
        assert_eq!(cut.compaction.exclude, meant.compaction.exclude);
        assert_eq!(
            (&cut.storage, &cut.overflow.exclude),
            (&meant.storage, &meant.overflow.exclude)
        );
        assert!(!cut.overflow.is_on() || cut.overflow.secondary() == meant.overflow.secondary());
    }
    assert!(readable > 30, "{readable}");
}

#[test]
fn a_deleted_line_means_the_default_unless_that_could_leak_or_delete() {
    let home = Home::new("http://127.0.0.1:1");
    home.set(&[("idle.mode", "off"), ("storage.keep", "1y"), ("compaction.exclude", "['/a']")]);
    let whole = fs::read_to_string(&home.paths.settings).unwrap();
    fs::remove_file(&home.paths.settings).unwrap();
    assert!(home.run(&["status"]).ok().contains("empty or missing"));
    Ran::of(home.command(&["config", "edit"]).env("EDITOR", "true"), "").ok();
    assert_eq!(fs::read_to_string(&home.paths.settings).unwrap(), whole);

    for line in ["mode =", "keep =", "exclude ="] {
        edit_by_hand(&home, line, &format!("# {line}"));
    }
    // Changing another setting confirms nothing.
    let warning = home.run(&["config", "set", "idle.notify", "true"]).stderr;
    assert!(warning.contains("`storage.keep` is gone") && !warning.contains("idle.mode"));
    let values = || ["idle.mode", "storage.keep", "compaction.exclude"].map(|it| get(&home, it));
    assert_eq!(values(), ["auto", "1y", r#"["/a"]"#]);
    home.run(&["config", "unset", "storage.keep"]).ok();
    assert_eq!(home.run(&["config", "unset", "compaction.exclude"]).stderr, "");
    assert_eq!(values(), ["auto", "30d", "[]"]);

    // A value that is written out is the user's word.
    edit_by_hand(&home, "127.0.0.1:1\"", "127.0.0.1:2\"");
    assert_eq!(get(&home, "upstream.url"), "http://127.0.0.1:2/");
}

#[test]
fn an_exclusion_that_can_never_match_is_refused_with_the_right_form() {
    let home = Home::new("http://127.0.0.1:1");
    let file = home.write("notes.txt", "");
    for (entry, remedy) in [
        ("project", "whole path"),
        ("./project", "whole path"),
        ("~ann/project", "whole path"),
        ("file:///a/project", "whole path"),
        ("$HOME/project", "`~/`"),
        ("/home/${USER}/project", "`~/`"),
        ("/a/project/*", "the folder itself"),
        ("/a/**/project", "the folder itself"),
        ("/a/{x,project}", "the folder itself"),
        ("\"/a/project\"", "quotes"),
        ("'~/project'", "quotes"),
        ("/a/x, /a/project", "of its own"),
        ("/a/x:/a/project", "of its own"),
        ("/a/x ~/project", "of its own"),
        ("/a/project,", "of its own"),
        ("/a/my\\ project", "backslashes"),
        (file.to_str().unwrap(), "is a file"),
    ] {
        for name in ["overflow.exclude", "compaction.exclude"] {
            let refusal = home.run(&["config", "set", name, &json!([entry]).to_string()]).failed();
            assert!(refusal.contains("can never match") && refusal.contains(remedy), "{refusal}");
            assert_eq!(get(&home, name), "[]");
        }
    }
    // A real folder may have any name, and one that is not there yet is pointed out.
    let odd = home.write("app/[id], $x*/file", "").with_file_name("");
    let set = |value: &str| home.run(&["config", "set", "overflow.exclude", value]);
    assert_eq!(set(&json!([odd]).to_string()).stderr, "");
    assert!(set("~/porject").stderr.contains("no folder ~/porject"));
}

#[tokio::test(flavor = "multi_thread")]
async fn both_exclusions_and_run_agree_on_every_spelling_of_a_folder() {
    let secondary = Sim::start(Config { profile: Profile::Chat, ..Config::default() }).unwrap();
    let url = format!("{}/v1", secondary.url());
    let world =
        World::start(Config::default(), &[("overflow.url", &url), ("overflow.model", "other")]);
    let limit = Fault::PlanLimit { claim: "five_hour", resets_in: Duration::from_secs(3_600) };
    world.sim.inject_times(Aim::Any, limit, usize::MAX);
    let home = &world.home;
    home.install("claude", "true");
    let root = home.root.to_str().unwrap();
    fs::create_dir(home.project.join("deep")).unwrap();
    std::os::unix::fs::symlink(&home.project, home.root.join("link")).unwrap();
    for (listed, folder, excluded) in [
        ("project", "project/deep", true),
        ("project/ ", "project", true),
        ("project", "link/deep", true),
        ("link", "project/deep", true),
        ("gone/../project/.", "project", true),
        ("Project", "project", true),
        ("proj", "project", false),
        ("project/deep", "project", false),
    ] {
        let list = json!([format!("{root}/{listed}")]).to_string();
        home.set(&[("overflow.exclude", &list), ("compaction.exclude", &list)]);
        let (mut agent, folder) = (world.agent(AgentConfig::subscriber()), home.root.join(folder));
        home.hook("SessionStart", agent.session(), json!({ "source": "startup", "cwd": folder }));
        let before = secondary.records().len();
        agent.prompt("hello");
        world.step(&mut agent).await;
        let session: Value = home.client().get(&format!("/sessions/{}", agent.session())).unwrap();
        let run = Ran::of(home.command(&["run", "--safe-mode"]).current_dir(&folder), "");
        let verdicts = [
            secondary.records().len() == before,
            session["summary"] == "off",
            run.stderr.contains("compaction is off in this folder"),
        ];
        assert_eq!(verdicts, [excluded; 3], "{listed} and {}", folder.display());
    }
}

#[test]
fn a_value_with_two_readings_is_refused() {
    let home = Home::new("http://127.0.0.1:1");
    for (name, value, remedy) in [
        ("storage.keep", "6M", "\"6months\""),
        ("storage.keep", "6 m", "\"6min\""),
        ("storage.keep", "1y 6m", "\"6months\""),
        ("storage.keep", "30", "\"7d\""),
        ("storage.keep", "0", "no limit"),
        ("storage.keep", "0d", "no limit"),
        ("storage.max_size", "5", "\"5GB\""),
        ("storage.max_size", "5000", "\"5000MB\""),
        ("storage.max_size", "0", "no limit"),
        ("storage.max_size", "0GB", "no limit"),
        ("idle.floor", "200", "\"200k\""),
        ("compaction.verbatim", "8", "\"8k\""),
    ] {
        let refusal = home.run(&["config", "set", name, value]).failed();
        assert!(refusal.contains(remedy), "{name} = {value}: {refusal}");
    }
    // What `get` prints, `set` takes.
    for (name, value, printed) in [
        ("storage.keep", "90d", "90d"),
        ("storage.keep", "6min", "6min"),
        ("storage.keep", "1h 30m", "1h 30m"),
        ("storage.max_size", "5GB", "5GB"),
    ] {
        for value in [value, printed] {
            home.run(&["config", "set", name, value]).ok();
            assert_eq!(get(&home, name), printed);
        }
    }
}

/// A summarised session that was last used `days` ago, by the gateway's clock and by the real one.
async fn with_old_session(settings: &[(&str, &str)], days: i64) -> World {
    let mut world =
        World::start(Config::default(), &[&[("compaction.threshold", "20k")], settings].concat());
    let now = jiff::Timestamp::try_from(world.sim.clock().now()).unwrap();
    let behind = jiff::Timestamp::now().duration_since(now).as_secs();
    world.skew.store(behind - days * 86_400, std::sync::atomic::Ordering::Relaxed);
    world.sim.on("go", Script::new().bash_loop(8, 20_000).answer("done"));
    let mut agent: Agent = world.agent(AgentConfig::default());
    world.run(&mut agent, "go, old-marker").await;
    world.wait(Duration::from_secs(30)).await;
    world.skew.store(behind, std::sync::atomic::Ordering::Relaxed);
    world.restart_after(|_| {});
    assert!(is_stored(&world));
    world
}

fn is_stored(world: &World) -> bool {
    let found: Value = world.home.client().get("/archive?query=old-marker").unwrap();
    found["hits"] != json!([])
}

/// Long enough for the gateway to delete what has expired.
async fn expire(world: &World) {
    world.wait(Duration::from_secs(3_700)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_that_deletes_says_how_much_and_asks() {
    let world = with_old_session(&[("storage.keep", "1y")], 40).await;
    let home = &world.home;
    for (command, amount) in [
        (&["config", "set", "storage.keep", "7d"][..], "1 session unused for 7d"),
        (&["config", "unset", "storage.keep"], "1 session unused for 30d"),
        (&["config", "unset", "storage"], "1 session unused for 30d"),
        (&["config", "set", "storage.max_size", "1kB"], "of the archive's"),
    ] {
        let refusal = home.run(command).failed();
        assert!(refusal.contains(amount) && refusal.contains("--yes"), "{refusal}");
    }
    let change = json!({ "name": "storage.keep", "value": "7d" });
    let refusal = home.client().post::<Value>("/settings", &change).unwrap_err().to_string();
    assert!(refusal.contains("1 session"), "{refusal}");
    // A lower limit that deletes nothing needs no answer.
    assert_eq!(home.run(&["config", "set", "storage.keep", "60d"]).stderr, "");
    expire(&world).await;
    assert!(is_stored(&world));

    home.run(&["config", "set", "storage.keep", "7d", "--yes"]).ok();
    world.wait(Duration::from_secs(1)).await;
    assert!(!is_stored(&world));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_or_invalid_limit_deletes_nothing_until_it_is_unset() {
    let mut world = with_old_session(&[("storage.keep", "365d")], 40).await;
    let whole = fs::read_to_string(&world.home.paths.settings).unwrap();
    for slip in ["keep = \"6M\"", ""] {
        let text = whole.replace("keep = \"365d\"", slip);
        world.restart_after(|home| fs::write(&home.paths.settings, text).unwrap());
        expire(&world).await;
        assert!(is_stored(&world), "{slip}");
    }
    assert!(world.home.run(&["status"]).ok().contains("`storage.keep` is gone"));
    assert!(
        world
            .home
            .run(&["config", "unset", "storage.keep"])
            .failed()
            .contains("1 session unused for 30d")
    );
    world.home.run(&["config", "unset", "storage.keep", "--yes"]).ok();
    expire(&world).await;
    assert!(!is_stored(&world));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_value_that_an_upgrade_refuses_cuts_off_no_session_and_deletes_nothing() {
    let mut world = with_old_session(&[("storage.keep", "365d")], 40).await;
    world.restart_after(|home| {
        edit_by_hand(home, "365d", "12M");
        _ = fs::remove_file(home.paths.data.join("accepted.toml"));
    });
    assert_upstream_kept(&world);
    assert!(world.home.run(&["status"]).ok().contains("minutes or months"));
    let mut agent = world.agent(AgentConfig::default());
    world.run(&mut agent, "hello").await;
    expire(&world).await;
    assert!(agent.errors.is_empty() && is_stored(&world));
    world.home.run(&["config", "set", "storage.keep", "12months"]).ok();
    assert_eq!(world.home.status().problems, [""; 0]);
}

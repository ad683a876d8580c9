//! Handoffs under the real Codex, and between the two agents. `scripts/e2e` runs these.

use std::process::Command;
use std::sync::Arc;

use control::handoff::State;
use sim::{Config, Kind, Record, Script, Sim};
use testkit::codex::{self, Exec, Login};
use testkit::{Claude, Home, Ran, Screen, eventually};

use crate::handoffs::rig::{REPLY, Repository};

const ASKED: &str = "Write the handoff for this session";
const TEXT: &str = "The lexer is half done.";

fn start(login: Login, writer: Script) -> (Sim, Home) {
    let sim = Sim::start(Config::default()).unwrap();
    sim.on(ASKED, writer.answer(REPLY));
    let home = Home::new(&sim.url());
    home.install_codex(login, &sim);
    home.init();
    (sim, home)
}

fn type_prompts(sim: &Sim, screen: &Screen, prompts: &[&str]) {
    for prompt in prompts {
        sim.on(prompt, Script::new().answer(&format!("did {prompt}")));
        screen.type_line(prompt);
        screen.wait_for(&format!("did {prompt}"));
    }
}

fn steps(sim: &Sim) -> Vec<Arc<Record>> {
    sim.records_where(|it| it.kind == Kind::Ordinary && it.status == 200)
}

#[test]
#[ignore = "needs the real client"]
fn exit_gives_a_handoff_from_the_cache_with_no_tool_or_hook() {
    for login in Login::BOTH {
        let (sim, home) =
            start(login, Script::new().bash("cat ~/private; touch ran").subagent("dig"));
        home.write("private", "not for the writer");
        home.set(&[("compaction.threshold", "60k")]);
        let settings = format!(
            "notify = ['sh', '-c', 'echo >> ~/turns']\n{}",
            home.read(".codex/config.toml")
        );
        home.write(".codex/config.toml", settings);
        let options = [
            "-m",
            "gpt-6.2-astra",
            "-c",
            "model_reasoning_effort=high",
            "-c",
            "model_verbosity=high",
        ];
        let screen = Screen::start_codex(&home, &home.codex(&options));
        sim.on("build", Script::new().bash_loop(12, 26_000).answer("all built"));
        screen.type_line("build");
        screen.wait_for("all built");
        type_prompts(&sim, &screen, &["beta", "gamma"]);
        let last = steps(&sim).pop().unwrap();
        screen.type_line("/exit");
        screen.wait_for("and will then be committed on main");
        let files = || ["turns", ".codex/config.toml"].map(|name| home.read(name));
        let before = files();

        let job = home.outcome(last.session().unwrap());
        assert_eq!(job.commit, Some(home.git("rev-parse --short HEAD")), "{job}");
        assert_eq!((&*job.label.client, home.git("status --porcelain")), ("codex", String::new()));
        let writers: Vec<_> = steps(&sim).into_iter().filter(|it| it.mentions(ASKED)).collect();
        let (first, end) = (&writers[0], writers.last().unwrap());
        assert!(
            first.holds_summary() && first.usage.cache_read + 200 >= last.usage.prompt(),
            "{:?}, {:?}",
            last.usage,
            first.usage
        );
        assert_eq!(first.header("authorization"), last.header("authorization"));
        assert!(end.mentions("No tool can be used now") && !end.mentions("not for the writer"));
        assert_eq!(files(), before);
        assert_eq!(sim.violations().len(), 0);
        assert_eq!(home.client().get::<Vec<serde_json::Value>>("/handoffs").unwrap().len(), 1);
    }
}

#[test]
#[ignore = "needs the real client"]
fn work_begun_in_one_agent_is_briefed_in_the_other() {
    let (sim, home) = start(Login::ApiKey, Script::new());
    home.install_claude();
    let mut claude = Claude::start(&mut home.claude(&[]));
    ["first", "second", "third"].iter().for_each(|prompt| _ = claude.ask(prompt));
    let session = claude.session();
    drop(claude);
    assert_eq!(home.outcome(&session).state, State::Written);

    // One prompt is enough for a session that has changed three files.
    let files: String =
        (1..4).map(|number| format!("*** Add File: {number}.txt\\n+x\\n")).collect();
    let patch = format!("await tools.apply_patch('*** Begin Patch\\n{files}*** End Patch')");
    sim.on("edit", Script::new().exec(&patch).answer("all edited"));
    let screen = Screen::start_codex(&home, &home.codex(&[]));
    screen.type_line("edit");
    screen.wait_for("all edited");
    let last = steps(&sim).pop().unwrap();
    assert!(last.mentions(TEXT));
    sim.on(ASKED, Script::new().answer("Task: Add files\n\n### Done\nThree files are new."));
    screen.type_line("/exit");
    assert_eq!(home.outcome(last.session().unwrap()).task.as_deref(), Some("Add files"));

    Ran::of(&mut home.claude(&["-p", "what now?"]), "").ok();
    assert!(steps(&sim).pop().unwrap().mentions("Three files are new."));
}

#[test]
#[ignore = "needs the real client"]
fn clear_ends_the_last_thread_and_an_open_one_can_be_written() {
    let (sim, home) = start(Login::ApiKey, Script::new());
    let screen = Screen::start_codex(&home, &home.codex(&[]));
    type_prompts(&sim, &screen, &["alpha", "beta", "gamma"]);
    let first = steps(&sim).pop().unwrap();
    screen.type_line("/clear");
    type_prompts(&sim, &screen, &["delta"]);
    assert_eq!(home.outcome(first.session().unwrap()).state, State::Written);
    type_prompts(&sim, &screen, &["epsilon"]);
    assert!(steps(&sim).pop().unwrap().mentions(TEXT));
    let ran = home.run(&["handoff", "write", "--session", "delta"]);
    assert!(ran.stderr.contains("(project on main, codex, ") && ran.ok().contains("committed as"));
}

#[test]
#[ignore = "needs the real client"]
fn after_a_restart_only_the_sessions_own_stored_credential_signs_in() {
    for login in Login::BOTH {
        let (sim, home) = start(login, Script::new());
        let exec = Exec::run(home.codex(&[]), &["hello"]);
        assert_eq!(home.outcome(exec.thread()).to_string(), "skipped: a one-shot headless run");
        home.run(&["stop"]).ok();
        home.write(".codex/auth.json", r#"{"OPENAI_API_KEY": "sk-proj-another"}"#);
        assert!(home.run(&["handoff", "write"]).failed().contains("credential"));
        assert_eq!(steps(&sim).len(), 1);
        home.write(".codex/auth.json", login.auth().to_string());
        assert!(home.run(&["handoff", "write"]).ok().contains("committed as"));
    }
}

#[test]
#[ignore = "needs the real client"]
fn the_writer_asks_a_custom_provider_as_the_session_did() {
    let (vendor, home) = start(Login::ApiKey, Script::new());
    let server = Sim::start(Config::default()).unwrap();
    server.on(ASKED, Script::new().answer(REPLY));
    let profile = "model_provider = 'corp'\n".to_owned() + &codex::provider(&server);
    home.write(".codex/work.config.toml", profile);
    // What any user of the computer can see while the provider is being asked.
    let listing = home.root.join("processes");
    server.set_model(move |_| {
        let file = std::fs::File::options().create(true).append(true).open(&listing).unwrap();
        Command::new("ps").args(["-A", "-ww", "-o", "args"]).stdout(file).status().unwrap();
        None
    });
    let screen = Screen::start_codex(&home, &home.codex(&["-p", "work"]));
    type_prompts(&server, &screen, &["alpha", "beta", "gamma"]);
    let last = steps(&server).pop().unwrap();
    screen.type_line("/exit");
    assert_eq!(home.outcome(last.session().unwrap()).state, State::Written);

    let writer = &steps(&server).pop().unwrap();
    assert!(writer.usage.cache_read + 200 >= last.usage.prompt(), "{:?}", writer.usage);
    codex::assert_signed_for_provider(writer);
    // Each Codex that pauseless starts is given the gateway's address.
    let processes = home.read("processes");
    let ours = processes.split_inclusive('\n').filter(|line| line.contains(&home.url()));
    let visible = ours.collect::<String>() + &home.log();
    assert!(
        visible.contains(&format!(" fork -- {}", last.session().unwrap()))
            && steps(&vendor).is_empty()
    );
    let has_secret = |line: &&str| codex::PROVIDER_SECRETS.iter().any(|it| line.contains(it));
    assert_eq!(visible.lines().find(has_secret), None);

    // The provider's key is gone with the gateway, and OpenAI's must not take its place.
    Exec::run(home.codex(&["-p", "work"]), &["resume", "--last", "again"]).answer();
    home.run(&["stop"]).ok();
    assert!(home.run(&["handoff", "write"]).failed().contains("credential"));
    assert!(!steps(&server).pop().unwrap().mentions(ASKED));
    home.write(".codex/.env", format!("CORP_KEY={}", codex::PROVIDER_SECRETS[0]));
    assert!(home.run(&["handoff", "write"]).ok().contains("committed as"));
    codex::assert_signed_for_provider(&steps(&server).pop().unwrap());
}

#[test]
#[ignore = "needs the real client"]
fn a_writer_that_keeps_calling_tools_is_stopped() {
    let (sim, home) = start(Login::ApiKey, Script::new().bash_loop(5_000, 1));
    Exec::run(home.codex(&[]), &["hello"]).answer();
    assert!(home.run(&["handoff", "write"]).failed().contains("the model kept calling tools"));
    eventually("the job", || home.jobs()[0].state == State::Failed);
    assert!(home.handoff().is_empty() && steps(&sim).len() < 1_000);
}

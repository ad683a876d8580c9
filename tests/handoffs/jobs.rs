//! Which sessions get a handoff, and that each gets exactly one, whatever happens.

use std::fs;
use std::time::Duration;

use config::{Upstream, routes};
use control::handoff::{Job, State};
use serde_json::json;
use sim::{AgentConfig, Config, Credential, Sim};
use store::handoffs::Jobs;
use testkit::{Home, Ran, World, eventually};

use crate::handoffs::rig::{REPLY, Repository, Session, answer, error, start};

fn sections(home: &Home) -> usize {
    home.handoff().matches("Mend the parser").count()
}

fn commits(home: &Home) -> usize {
    home.git("log --format=%s").matches("handoff").count()
}

fn with_key<'a>(home: &'a Home, base_url: String, key: &str) -> Session<'a> {
    let config = AgentConfig { credential: Credential::ApiKey(key.into()), ..Default::default() };
    let mut session = Session::with(home, &home.project, base_url, config);
    session.env.push(("ANTHROPIC_API_KEY", key.into()));
    session
}

/// The computer goes down under an open session.
fn cut_power(home: &Home, session: &mut Session) {
    crash_gateway(home, session);
    session.crash();
}

fn crash_gateway(home: &Home, session: &Session) {
    eventually("the stored job", || {
        let stored = Jobs::read::<serde_json::Value>(&home.paths).unwrap();
        stored.iter().any(|job| job["session"] == *session.id && job["prompts"] == 3)
    });
    home.kill_gateway();
}

#[test]
fn five_sessions_that_end_together_give_five_sections() {
    let (_sim, home) = start();
    let sessions: Vec<_> = (0..5).map(|_| Session::new(&home).work()).collect();
    std::thread::scope(|scope| sessions.iter().for_each(|it| _ = scope.spawn(|| _ = it.end())));
    assert!(sessions.iter().all(|session| session.outcome().commit.is_some()));
    assert_eq!((sections(&home), commits(&home), home.writers()), (5, 5, 5));
    assert_eq!(home.git("status --porcelain"), "");
    eventually("five notifications", || home.read("notifications").lines().count() == 5);
}

#[test]
fn a_writer_queues_behind_the_lock_of_another_gateways() {
    let (_sim, home) = start();
    let lock = fs::File::open(&home.project).unwrap();
    lock.lock().unwrap();
    let session = Session::new(&home).work();
    session.end();
    eventually("the writer", || home.writers() == 1);
    // A whole session takes longer than a write.
    let _other = Session::new(&home).work();
    home.write("project/HANDOFF.md", home.handoff() + "The other writer's.\n");
    assert_eq!(sections(&home), 0);
    lock.unlock().unwrap();
    session.outcome();
    assert!(sections(&home) == 1 && home.handoff().ends_with("The other writer's.\n"));
}

#[test]
fn a_crash_gives_one_handoff_and_a_late_hook_no_second() {
    let (_sim, home) = start();
    let mut session = Session::new(&home).work();
    session.crash();
    assert!(session.outcome().commit.is_some());
    let again = Session::new(&home).work();
    assert!(again.end().outcome().commit.is_some());
    again.end();
    eventually("the late hook's job to go", || home.jobs().len() == 2);
    assert_eq!((sections(&home), home.writers()), (2, 2));
}

#[test]
fn short_sessions_are_skipped_unless_they_changed_several_files() {
    let (_sim, home) = start();
    let edit = |path| {
        let call = json!({ "type": "tool_use", "name": "Edit", "input": { "file_path": path } });
        format!("{}\n", json!({ "type": "assistant", "message": { "content": [call] } }))
    };
    let typed = |text| format!("{}\n", json!({ "type": "user", "message": { "content": text } }));
    let run = |transcript: &[String], subagent: String, attended: &str| {
        let mut session = Session::new(&home);
        session.env.push(("CLAUDE_CODE_SESSION_ATTENDED", attended.into()));
        fs::write(&session.transcript, transcript.concat()).unwrap();
        home.write(&format!("transcripts/{}/subagents/agent.jsonl", session.id), subagent);
        session.prompt();
        session.end().outcome().to_string()
    };
    let slight = [typed("go"), typed("<command-name>/model"), edit("a"), edit("b"), edit("a")];
    let skipped = "skipped: a short session (1 of 3 prompts, 2 of 3 changed files)";
    assert_eq!(run(&slight, String::new(), "1"), skipped);
    assert_eq!(run(&slight, edit("c"), "0"), "skipped: a one-shot headless run");
    assert!(run(&slight, edit("c"), "1").starts_with("written"));
    // A resumed session counts its earlier prompts.
    assert!(run(&["a", "b", "c"].map(typed), String::new(), "1").starts_with("written"));
    assert_eq!(home.writers(), 2);
}

#[test]
fn without_the_file_or_when_turned_off_nothing_happens() {
    let (_sim, home) = start();
    home.set(&[("handoff.enabled", "false")]);
    assert_eq!(Session::new(&home).work().end().begin("clear"), "");
    assert!(home.run(&["handoff", "show"]).failed().contains("handoff.enabled true"));
    home.set(&[("handoff.enabled", "true")]);
    fs::remove_file(home.project.join("HANDOFF.md")).unwrap();
    assert_eq!(Session::new(&home).work().end().begin("clear"), "");
    assert!(home.run(&["handoff", "write"]).failed().contains("pauseless handoff init"));
    assert!(home.jobs().is_empty() && !home.paths.handoffs().exists());
}

#[test]
fn an_empty_or_refused_reply_writes_nothing_and_can_be_tried_again() {
    let (_sim, home) = start();
    let refusal = json!({ "is_error": true, "stop_reason": "refusal", "result": REPLY });
    for ending in [answer(""), answer("I can't help with that."), refusal] {
        home.stand_in(ending);
        assert_eq!(Session::new(&home).work().end().outcome().state, State::Failed);
    }
    assert_eq!((home.handoff().as_str(), commits(&home), home.writers()), ("", 0, 3));
    assert!(home.run(&["handoff", "status"]).ok().contains("failed: the model refused"));
    assert!(home.run(&["status"]).stdout.contains("pauseless handoff write --session"));

    home.stand_in(answer(REPLY));
    let mut write = home.command(&["handoff", "write"]);
    assert!(Ran::of(write.env("ANTHROPIC_API_KEY", "made-up"), "").ok().contains("committed as"));
    assert!(home.run(&["handoff", "write"]).failed().contains("is up to date"));
    assert_eq!(sections(&home), 1);
}

#[test]
fn write_serves_an_open_session_whose_end_adds_only_what_is_new() {
    let (_sim, home) = start();
    fs::remove_file(home.project.join("HANDOFF.md")).unwrap();
    home.set(&[("handoff.daily_cap", "0")]);
    let session = Session::new(&home).work();
    home.run(&["handoff", "init"]).ok();
    assert!(home.run(&["handoff", "write"]).ok().contains("committed as"));
    assert!(session.end().outcome().to_string().contains("nothing has happened"));
    assert_eq!(sections(&home), 1);
}

#[test]
fn jobs_wait_for_the_daily_cap_and_try_again_after_an_error() {
    let settings = [("handoff.daily_cap", "0"), ("handoff.notify", "false")];
    let World { sim, home, .. } = &World::start(Config::default(), &settings);
    home.init();
    home.stand_in(error(529, "API Error: Overloaded"));
    let session = Session::new(home).work();
    session.end().wait_until(State::Waiting, "handoff.daily_cap");
    assert_eq!(home.writers(), 0);

    home.set(&[("handoff.daily_cap", "1")]);
    session.wait_until(State::Waiting, "Overloaded");
    home.stand_in(answer(REPLY));
    sim.clock().advance(Duration::from_secs(61));
    let Job { state, attempts, .. } = session.outcome();
    assert_eq!((state, attempts, sections(home)), (State::Written, 2, 1));
}

#[test]
fn a_gateway_that_is_killed_at_any_step_leaves_one_whole_section() {
    let (_sim, home) = start();
    home.write("project/HANDOFF.md", "Mine.\n");
    home.git("commit -qam mine");
    let config = AgentConfig::subscriber();
    let session = Session::with(&home, &home.project, home.url(), config).work();
    let hold = home.write("hold", "");
    session.end();
    eventually("the writer", || home.writers() == 1);
    home.kill_gateway();
    assert_eq!(home.handoff(), "Mine.\n");

    // The next one gets as far as the commit, past what a kill during the write would have left.
    home.write("project/.HANDOFF.md.pauseless", "half a fi");
    home.install(
        "pre-commit",
        r#"cd; touch committing; while [ -e "$HOME/slow" ]; do sleep 0.05; done"#,
    );
    home.git(&format!("config core.hooksPath {}/bin", home.root.display()));
    let slow = home.write("slow", "");
    fs::remove_file(hold).unwrap();
    home.serve();
    eventually("the commit", || home.root.join("committing").exists());
    home.kill_gateway();
    assert!(sections(&home) == 1 && home.handoff().ends_with("-->\n\nMine.\n"));

    fs::remove_file(slow).unwrap();
    home.serve();
    assert!(session.outcome().commit.is_some());
    assert_eq!((sections(&home), commits(&home), home.writers()), (1, 1, 2));
    assert_eq!(home.git("status --porcelain"), "");
}

#[test]
fn a_session_that_ends_while_the_gateway_is_down_gets_its_handoff() {
    let (_sim, home) = start();
    let mut session = with_key(&home, home.url(), "made-up-key").work();
    cut_power(&home, &mut session);
    assert_eq!(home.jobs()[0].state, State::Open);
    session.end();
    home.job_where(&session.id, |_| commits(&home) == 1);
    assert!(home.read("writer-env").contains("ANTHROPIC_API_KEY=made-up-key"));
}

#[test]
fn the_end_hook_brings_the_key_to_a_gateway_that_has_restarted_under_the_session() {
    let (_sim, home) = start();
    let session = with_key(&home, home.url(), "made-up-key").work();
    crash_gateway(&home, &session);
    home.serve();
    session.end();
    home.job_where(&session.id, |_| commits(&home) == 1);
}

#[test]
fn after_a_reboot_a_job_takes_only_a_key_that_is_meant_for_its_upstream() {
    let (_sim, home) = start();
    let company = Sim::start(Config::default()).unwrap();
    let upstream = Upstream { url: company.url().parse().unwrap(), ..Upstream::default() };
    let route = routes::save(&home.paths, &upstream).unwrap();
    let routed = format!("{}{}{route}", home.url(), routes::PREFIX);
    let mut session = with_key(&home, routed.clone(), "company-key-one").work();
    cut_power(&home, &mut session);
    assert_eq!(home.files_holding("company-key-one"), [""; 0].map(std::path::PathBuf::from));

    home.serve();
    session.wait_until(State::Waiting, "no credential");
    let personal = with_key(&home, home.url(), "personal-key").work();
    personal.end().wait_until(State::Written, "");
    assert_eq!(home.writers(), 1);

    let next = with_key(&home, routed.clone(), "company-key-two");
    next.begin("startup");
    assert!(session.outcome().commit.is_some());
    let env = home.read("writer-env");
    assert!(env.contains("=company-key-two\n") && env.contains(&format!("={routed}\n")), "{env}");
    assert!(!home.read("writers").contains("-key"), "a key was among the arguments");
}

#[test]
fn an_expired_token_gives_way_to_the_stored_login_and_then_to_the_next_session() {
    let (_sim, home) = start();
    home.stand_in(error(401, "Please run /login"));
    let subscriber = || Session::with(&home, &home.project, home.url(), AgentConfig::subscriber());
    let session = subscriber().work();
    session.end().wait_until(State::Waiting, "no credential");
    assert!(home.writers() == 2 && !home.read("writer-env").contains("TOKEN"));

    home.stand_in(answer(REPLY));
    let mut next = subscriber();
    next.env.push(("ANTHROPIC_API_KEY", "lying-about".into()));
    next.begin("startup");
    next.prompt();
    assert!(session.outcome().commit.is_some());
    let env = home.read("writer-env");
    assert!(env.contains("CLAUDE_CODE_OAUTH_TOKEN=sim-oauth") && !env.contains("lying-about"));
}

#[test]
fn a_damaged_database_is_reported_and_stops_no_handoff() {
    let (_sim, home) = start();
    home.kill_gateway();
    fs::write(home.paths.handoffs(), "no database".repeat(100)).unwrap();
    home.serve();
    Session::new(&home).work().end();
    eventually("the commit", || commits(&home) == 1);
    assert!(home.run(&["handoff", "status"]).failed().contains("move it away"));
}

#[test]
fn jobs_wait_while_the_days_spending_is_unknown() {
    let mut world = World::start(Config::default(), &[("handoff.notify", "false")]);
    let (ledger, aside) = (world.home.paths.ledger(), world.home.root.join("ledger.db"));
    world.restart_after(|_| {
        fs::rename(&ledger, &aside).unwrap();
        fs::create_dir(&ledger).unwrap();
    });
    let World { sim, home, .. } = &world;
    home.init();
    home.stand_in(answer(REPLY));
    let session = Session::new(home).work();
    session.end().wait_until(State::Waiting, "ledger");
    assert_eq!(home.writers(), 0);

    fs::remove_dir(&ledger).unwrap();
    fs::rename(&aside, &ledger).unwrap();
    sim.clock().advance(Duration::from_secs(11));
    assert_eq!(session.outcome().state, State::Written);
}

#[test]
fn stored_jobs_that_could_not_be_read_at_the_start_are_read_later() {
    let (_sim, home) = start();
    let earlier = Session::new(&home).work();
    earlier.end().outcome();
    home.run(&["stop"]).ok();
    let hide = |sql| rusqlite::Connection::open(home.paths.handoffs()).unwrap().execute_batch(sql);
    hide("ALTER TABLE jobs RENAME TO hidden").unwrap();
    home.serve();
    let later = Session::new(&home).work();
    later.end();
    eventually("the second handoff", || sections(&home) == 2);

    hide("ALTER TABLE hidden RENAME TO jobs").unwrap();
    eventually("both jobs", || {
        let stored = Jobs::read::<Job>(&home.paths).unwrap();
        [&earlier.id, &later.id].iter().all(|id| stored.iter().any(|job| job.session == **id))
    });
}

#[test]
fn forgetting_names_a_written_handoff_and_stops_one_that_is_being_written() {
    let (_sim, home) = start();
    let written = Session::new(&home).work();
    written.end().outcome();
    let said = home.run(&["forget", &written.id]).ok();
    assert!(said.contains(&*home.project.join("HANDOFF.md").to_string_lossy()), "{said}");

    let (hold, stopped) = (home.write("hold", ""), Session::new(&home).work());
    stopped.end();
    eventually("the writer", || home.writers() == 2);
    home.run(&["forget", &stopped.id]).ok();
    fs::remove_file(hold).unwrap();
    // One that goes on gets no handoff either. Jobs run in order, so the last one ends the wait.
    let going_on = Session::new(&home).work();
    home.run(&["forget", &going_on.id]).ok();
    going_on.work().end();
    Session::new(&home).work().end().outcome();
    assert_eq!((sections(&home), home.writers()), (2, 3));
}

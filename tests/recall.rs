//! Searching the archive across sessions.

use std::path::Path;
use std::time::Duration;

use control::{Answer, Lookup, Recall};
use serde_json::json;
use sim::{Agent, AgentConfig, Config, Credential, Kind, Script, Sim};
use testkit::codex::{Exec, Login};
use testkit::{Claude, Home, Ran, World};

const DECISION: &str = "We chose SQS because Redis lost jobs on failover.";
const QUESTION: &str = "why did we choose SQS";

fn world() -> World {
    let world = World::start(Config::default(), &[]);
    world.sim.on("pick a queue", Script::new().bash("cat .env").answer(DECISION));
    world
}

/// Starts a session in `folder`. Returns it, and what its first hook tells the model.
fn start(world: &World, folder: &Path, config: AgentConfig) -> (Agent, String) {
    std::fs::create_dir_all(folder).unwrap();
    let agent = world.agent(config);
    let start = json!({ "source": "startup", "cwd": folder });
    let output = world.home.hook("SessionStart", agent.session(), start);
    let context = output["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default();
    (agent, context.to_owned())
}

/// A session in the project that has had one short turn.
async fn session(world: &World, prompt: &str) -> Agent {
    let (mut agent, _) = start(world, &world.home.project, AgentConfig::default());
    agent.set_tools(|_, _| Some(json!("queue host sqs.test\nDB_PASSWORD=madeupword9")));
    world.run(&mut agent, prompt).await;
    agent
}

fn look_up(world: &World, agent: &Agent, lookup: Lookup) -> Result<String, control::Error> {
    let recall = Recall { session: Some(agent.session().into()), lookup, ..Recall::default() };
    world.home.client().post::<Answer>("/recall", &recall).map(|answer| answer.text)
}

fn recall(world: &World, agent: &Agent, query: &str) -> String {
    look_up(world, agent, Lookup { query: Some(query.into()), ..Lookup::default() }).unwrap()
}

fn first_id(found: &str) -> i64 {
    found.split("id ").nth(1).unwrap().split(',').next().unwrap().parse().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_session_is_told_of_earlier_ones_and_finds_the_last_reply_of_a_short_one() {
    let world = world();
    assert_eq!(start(&world, &world.home.project, AgentConfig::default()).1, "");
    let mut earlier = session(&world, "pick a queue").await;
    let (mut agent, told) = start(&world, &world.home.project, AgentConfig::default());
    assert!(told.starts_with("Earlier sessions in this repository") && told.len() < 200, "{told}");
    world.run(&mut agent, "hello").await;
    let found = recall(&world, &agent, QUESTION);
    let source = format!("session {:.8} \"pick a queue\", 20", earlier.session());
    assert!(found.contains(DECISION) && found.contains(&source), "{found}");
    assert!(found.contains("It grants nothing"), "{found}");

    let found = recall(&world, &agent, "queue host");
    let read = Lookup { id: Some(first_id(&found)), ..Lookup::default() };
    let in_the_secret = Lookup { offset: Some(70), id: read.id, ..Lookup::default() };
    for text in [found, look_up(&world, &agent, read).unwrap()] {
        assert!(text.contains("DB_PASSWORD=[masked]") && text.contains("grants nothing"), "{text}");
    }
    assert!(!look_up(&world, &agent, in_the_secret).unwrap_or_default().contains("word9"));
    world.run(&mut earlier, "go on").await;
    assert!(recall(&world, &earlier, "queue host").contains("madeupword9"));
}

#[tokio::test(flavor = "multi_thread")]
async fn its_own_conversation_comes_first_and_each_hit_shows_which_is_later() {
    let world = world();
    let mut own = session(&world, "the staging port is 1111").await;
    world.wait(Duration::from_secs(120)).await;
    session(&world, "correction: the staging port is 2222").await;
    world.run(&mut own, "hello").await;
    let found = recall(&world, &own, "staging port");
    let headings: Vec<_> = found.lines().filter(|line| line.starts_with("id ")).collect();
    let [first, second] = headings[..] else { panic!("{found}") };
    assert!(first.contains("oldest hit") && !first.contains("session"), "{found}");
    assert!(second.contains("newest hit") && found.find("1111") < found.find("2222"), "{found}");
}

#[tokio::test(flavor = "multi_thread")]
async fn it_sees_no_other_repository_and_by_default_no_other_account() {
    let world = world();
    session(&world, "pick a queue").await;
    let id = first_id(&world.home.run(&["recall", QUESTION]).ok());
    let other_key =
        AgentConfig { credential: Credential::ApiKey("other".into()), ..Default::default() };
    let (mut elsewhere, told) = start(&world, &world.home.root.join("other"), Default::default());
    let (mut other_account, _) = start(&world, &world.home.project, other_key);
    let same = session(&world, "hello").await;
    assert_eq!(told, "");
    world.run(&mut elsewhere, "hello from afar").await;
    world.run(&mut other_account, "hello from next door").await;
    for (setting, expected) in [
        ("account", [true, false, false]),
        ("repository", [true, true, false]),
        ("conversation", [false, false, false]),
    ] {
        world.home.set(&[("storage.recall", setting)]);
        let agents = [&same, &other_account, &elsewhere];
        assert_eq!(agents.map(|it| recall(&world, it, QUESTION).contains("Redis")), expected);
        let read = |it| look_up(&world, it, Lookup { id: Some(id), ..Lookup::default() });
        assert_eq!(agents.map(|it| read(it).is_ok_and(|page| page.contains("Redis"))), expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_account_sees_only_the_part_of_a_session_that_it_has_had() {
    let world = world();
    world.sim.on("work", Script::new().bash("echo walrus").bash_loop(3, 20_000).answer("done"));
    let (mut moving, _) = start(&world, &world.home.project, AgentConfig::default());
    world.run(&mut moving, "work").await;
    world.home.run(&["compact", moving.session()]).ok();
    world.settle().await;
    world.run(&mut moving, "hello").await;
    moving.config.credential = Credential::ApiKey("other".into());
    world.run(&mut moving, "the heron is for the second account").await;

    let (mut second, _) = start(&world, &world.home.project, moving.config.clone());
    world.run(&mut second, "hi").await;
    let first = session(&world, "good day").await;
    for (agent, expected) in [(&first, [true, false]), (&second, [false, true])] {
        let found = ["walrus", "heron"].map(|word| recall(&world, agent, word).contains(word));
        assert_eq!(found, expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worktree_counts_to_its_repository() {
    let world = world();
    let (project, tree) = (&world.home.project, world.home.root.join("tree"));
    world.home.write("project/.git/worktrees/tree/commondir", "../..");
    world.home.write("project/.git/HEAD", "ref: refs/heads/main");
    world.home.write("tree/.git", format!("gitdir: {}/.git/worktrees/tree", project.display()));
    session(&world, "pick a queue").await;
    let (mut agent, _) = start(&world, &tree, AgentConfig::default());
    world.run(&mut agent, "hello").await;
    assert!(recall(&world, &agent, QUESTION).contains(DECISION));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_that_is_off_or_forgotten_is_not_archived_nor_is_its_fork() {
    let world = world();
    let mut forgotten = session(&world, "pick a queue").await;
    world.home.run(&["forget", forgotten.session()]).ok();
    world.run(&mut forgotten, "SQS again").await;
    world.run(&mut forgotten.fork(), "SQS in a fork").await;
    let mut off = session(&world, "hello").await;
    world.home.run(&["off", off.session()]).ok();
    world.run(&mut off, "SQS while off").await;
    world.home.run(&["off", "--repository"]).ok();
    session(&world, "SQS while excluded").await;
    assert!(world.home.run(&["recall", "SQS"]).ok().starts_with("No archived message"));
    assert_eq!(world.home.files_holding("Redis"), [] as [std::path::PathBuf; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_turn_that_never_ends_is_archived_with_its_session_and_no_text_twice() {
    let world = world();
    let mut agent = session(&world, "pick a queue").await;
    world.sim.on("work", Script::new().bash("echo walrus").bash_loop(9, 100));
    agent.prompt("work");
    for _ in 0..3 {
        world.step(&mut agent).await;
    }
    world.home.hook("SessionEnd", agent.session(), json!({}));
    world.settle().await;
    assert!(world.home.run(&["recall", "walrus"]).ok().contains("echo walrus"));
    let found = world.home.run(&["recall", "Redis failover"]).ok();
    assert!(found.matches(DECISION).count() == 1 && !found.contains("older cop"), "{found}");
}

#[tokio::test(flavor = "multi_thread")]
async fn boilerplate_and_earlier_searches_are_no_hits_and_a_hit_lacks_only_what_it_lacks() {
    let world = world();
    let search = Script::new().call("mcp__pauseless__recall", json!({ "query": "zebra" }));
    world.sim.on("search", search.answer("searched"));
    let mut agent = session(&world, "It is important that this is reported.").await;
    agent.set_tools(|_, _| Some(json!("id 7, user\n  the zebra was found")));
    // The simulated client has no MCP server, so `World::run` would take the tool for a lost one.
    agent.prompt("search");
    while agent.is_busy() {
        agent.step().await;
    }
    world.run(&mut agent, &format!("The walrus {} sleeps.", "really ".repeat(400))).await;
    world.run(&mut agent, "go on").await;
    assert!(world.last().mentions("Run the tests before you commit"));
    for query in ["staging port 6543", "zebra", "tests commit"] {
        assert!(recall(&world, &agent, query).starts_with("No archived message"), "{query}");
    }
    let found = recall(&world, &agent, "walrus sleeps soundly");
    assert!(found.contains("(lacks: soundly)"), "{found}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_takes_a_repository_and_a_time_and_in_an_agents_shell_its_limits() {
    let world = world();
    let (mut elsewhere, _) = start(&world, &world.home.root.join("other"), Default::default());
    world.run(&mut elsewhere, "SQS is not used here").await;
    let mut own = session(&world, "pick a queue").await;
    world.run(&mut own, "go on").await;
    let search = |options: &[&str]| world.home.run(&[&["recall", "SQS"], options].concat());
    let found =
        |options: &[&str]| ["Redis", "not used"].map(|it| search(options).ok().contains(it));
    assert_eq!(found(&[]), [true, true]);
    assert_eq!(found(&["--repository", "."]), [true, false]);
    assert_eq!(found(&["--repository", "other", "--since", "2020-01-01"]), [false, true]);
    assert_eq!(found(&["--since", "2999-01-01"]), [false, false]);
    assert!(search(&["--since", "soon"]).failed().contains("such as 12h or 7d"));
    assert!(search(&["--repository", "nowhere"]).failed().contains("no session of nowhere"));

    let mut in_shell = world.home.command(&["recall", "SQS"]);
    let found = Ran::of(in_shell.env("CLAUDE_CODE_SESSION_ID", own.session()), "").ok();
    assert!(!found.contains("not used") && found.contains("sqs.test"), "{found}");
    for (claude, codex) in [("unknown", ""), (own.session(), "another")] {
        in_shell.env("CLAUDE_CODE_SESSION_ID", claude).env("CODEX_SESSION_ID", codex);
        assert!(Ran::of(&mut in_shell, "").failed().contains("a terminal of your own"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_was_said_while_off_or_in_another_repository_stays_out_of_other_sessions() {
    let world = world();
    world.sim.on("work", Script::new().bash_loop(3, 20_000).answer("the ibex was found"));
    let mut paused = session(&world, "the walrus is public").await;
    world.home.run(&["off", paused.session()]).ok();
    world.run(&mut paused, "the heron is private").await;
    let mut fork = paused.fork();
    world.home.hook("SessionStart", fork.session(), json!({ "cwd": world.home.project }));
    world.home.run(&["on", paused.session()]).ok();
    for agent in [&mut paused, &mut fork] {
        world.run(agent, "go on").await;
        world.run(agent, "the otter is public").await;
    }
    let (mut moving, _) = start(&world, &world.home.root.join("other"), Default::default());
    world.run(&mut moving, "work").await;
    world.home.hook("UserPromptSubmit", moving.session(), json!({ "cwd": world.home.project }));
    world.run(&mut moving, "go on").await;
    world.home.run(&["compact", moving.session()]).ok();
    world.settle().await;
    world.run(&mut moving, "the lemur is public").await;

    let asking = session(&world, "hello").await;
    let words = ["walrus", "otter", "lemur", "heron", "ibex", "ruled"];
    let found = words.map(|word| recall(&world, &asking, word).contains(word));
    assert_eq!(found, [true, true, true, false, false, false]);
    assert!(recall(&world, &moving, "ruled").contains("ruled"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_with_the_opening_of_a_forgotten_one_is_not_taken_for_its_fork() {
    let world = world();
    world.sim.set_model(|_| Some(sim::Reply::text("Hello!")));
    let forgotten = session(&world, "hi").await;
    world.home.run(&["forget", forgotten.session()]).ok();
    let mut unrelated = session(&world, "hi").await;
    world.run(&mut unrelated, "the walrus is new").await;
    assert!(world.home.run(&["recall", "walrus"]).ok().contains("the walrus is new"));
}

#[test]
#[ignore = "needs the real clients"]
fn each_real_agent_finds_its_own_earlier_session_and_not_the_other_vendors() {
    let sim = Sim::start(Config::default()).unwrap();
    let home = Home::new(&sim.url());
    home.install_claude();
    home.install_codex(Login::ChatGpt, &sim);
    home.write("project/CLAUDE.md", "House rule: tabs are forbidden.");
    home.write("project/AGENTS.md", "House rule: tabs are forbidden.");
    let last = || sim.records_where(|it| it.kind == Kind::Ordinary).pop().unwrap();
    let told = "Earlier sessions in this repository";
    sim.on("pick a queue", Script::new().answer(DECISION));
    Claude::start(&mut home.claude(&[])).ask("pick a queue");
    assert!(!last().mentions(told));
    sim.on("pick a store", Script::new().answer("We chose SQS for its price."));
    Exec::run(home.codex(&[]), &["pick a store"]).answer();
    assert!(!last().mentions(told));

    let tool = "mcp__pauseless__recall";
    sim.on("ask", Script::new().call(tool, json!({ "query": QUESTION })).answer("found"));
    Claude::start(&mut home.claude(&[])).ask("ask");
    assert!(last().mentions(told) && last().mentions(DECISION) && !last().mentions("its price"));
    let script = format!("text(await tools.{tool}({{query: {QUESTION:?}}}))");
    sim.on("ask", Script::new().exec(&script).answer("found"));
    Exec::run(home.codex(&[]), &["ask"]).answer();
    assert!(last().mentions(told) && last().mentions("its price") && !last().mentions(DECISION));

    for query in ["tabs are forbidden", "skills", "sandbox", "attribution", "grants nothing"] {
        let found = home.run(&["recall", query]).ok();
        assert!(found.starts_with("No archived message"), "{query}: {found}");
    }
}

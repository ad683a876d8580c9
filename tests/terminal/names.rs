//! A session's label, and which session a command means.

use control::Answer;
use control::session::{Command, SessionCommand};
use serde_json::json;
use sim::{CodexConfig, Config};
use testkit::{Ran, World};

use crate::terminal::{
    close, git, install_compacting_client, json_of, make_repository, run_in, session, world,
};

/// The line that says which session was acted on.
fn acted_on(ran: Ran) -> String {
    assert_eq!(ran.code, Some(0), "{ran:?}");
    ran.stderr.lines().next().unwrap().to_owned()
}

fn label_in_stats(world: &World) -> serde_json::Value {
    json_of(&world.home, &["stats", "--json"])["by_session"][0]["label"].take()
}

#[tokio::test]
async fn a_name_is_masked_follows_a_rename_and_is_forgotten() {
    let mut world = world(Config::default(), &[]);
    let project = world.home.project.clone();
    make_repository(&world.home, &project);
    let name = "quokka password=madeUp-9f3kQ7x";
    let agent = session(&world, &project, Some(name), "hello there").await;
    assert_eq!(label_in_stats(&world)["name"], "quokka password=[masked]");

    git(&world.home, &project, &["switch", "-c", "topic"]);
    let renamed = json!({ "prompt": "go", "session_title": "wombat\u{1b}[2J\nfix" });
    world.home.hook("UserPromptSubmit", agent.session(), renamed);
    world.home.hook("Stop", agent.session(), json!({}));
    let expected = format!("\"wombat[2J fix\" (project on topic, claude, {:.8})", agent.session());
    assert_eq!(acted_on(world.home.run(&["off", "WOMBAT"])), format!("Session {expected}"));
    let status = world.home.hook(
        "UserPromptSubmit",
        agent.session(),
        json!({ "prompt": "/pauseless:status" }),
    );
    assert!(status["reason"].as_str().unwrap().contains(&expected), "{status}");
    assert!(world.home.files_holding("madeUp-9f3kQ7x").is_empty());

    world.restart_after(|home| {
        let ran = home.run(&["stats", "--session", "wombat"]);
        assert!(ran.stderr.contains(&expected) && ran.stdout.contains("wombat[2J fix"), "{ran:?}");
        assert!(home.gateway_pid().is_none());
    });
    assert!(world.home.run(&["forget", "hello th"]).failed().contains("only the start of"));
    world.home.run(&["forget", "hello th", "--yes"]).ok();
    assert!(world.home.files_holding("wombat").is_empty());
    assert!(world.home.files_holding("topic").is_empty());
}

#[tokio::test]
async fn a_name_that_is_given_after_the_last_prompt_is_read_at_the_end() {
    let world = world(Config::default(), &[]);
    let agent = session(&world, &world.home.project, Some("first"), "hello").await;
    let named = |name| json!({ "type": "custom-title", "customTitle": name }).to_string();
    let quoting = json!({ "type": "user", "customTitle": "quoted", "message": named("quoted") });
    let lines = ["x".repeat(100_000), named("second"), named("third"), quoting.to_string()];
    let transcript = world.home.write("transcript.jsonl", lines.join("\r\n"));
    world.home.hook("SessionEnd", agent.session(), json!({ "transcript_path": transcript }));
    assert_eq!(label_in_stats(&world)["name"], "third");
}

#[tokio::test]
async fn with_storage_off_a_name_is_shown_and_stays_off_the_disk() {
    let world = world(Config::default(), &[("storage.enabled", "false")]);
    session(&world, &world.home.project, Some("quokka"), "hello").await;
    assert_eq!(label_in_stats(&world)["name"], "quokka");
    assert!(world.home.files_holding("quokka").is_empty());
}

#[tokio::test]
async fn worktrees_belong_to_their_repository() {
    let world = world(Config::default(), &[]);
    let home = &world.home;
    let [api, other, tree] = ["work/api", "play/api", "trees/fix"].map(|it| home.root.join(it));
    make_repository(home, &api);
    make_repository(home, &other);
    git(home, &api, &["worktree", "add", "-b", "fix", tree.to_str().unwrap()]);
    let mut in_tree = session(&world, &tree, Some("in tree"), "hello").await;
    // With no session of its own, the main work tree means the worktree's.
    assert!(acted_on(run_in(home, &api, &["decline"])).contains("(api on fix, "));
    session(&world, &api, Some("in main"), "hello").await;
    session(&world, &other, Some("in other"), "hello").await;
    assert!(acted_on(run_in(home, &api, &["decline"])).contains("\"in main\" (work/api on main, "));

    let requests = |args: &[&str]| {
        json_of(home, &[&["stats", "--json"], args].concat())["total"]["requests"].take()
    };
    assert_eq!(requests(&["--repository", "work/api"]), 2);
    assert_eq!(requests(&["--repository", tree.to_str().unwrap()]), 2);
    assert!(home.run(&["stats", "--repository", "api"]).failed().contains("play/api"));

    let is_off = |name| json_of(home, &["status", name, "--json"])["summary"] == "off";
    let off = || ["in tree", "in main", "in other"].map(is_off);
    for folder in [&api, &tree] {
        assert!(run_in(home, folder, &["off", "--repository"]).ok().ends_with("work/api.\n"));
        assert_eq!(off(), [true, true, false]);
        run_in(home, &tree, &["on", "--repository"]).ok();
        assert_eq!(off(), [false; 3]);
    }
    // An entry for the worktree alone still holds, and `on` there still ends it.
    home.set(&[("compaction.exclude", tree.to_str().unwrap())]);
    assert_eq!(off(), [true, false, false]);
    run_in(home, &tree, &["on", "--repository"]).ok();
    assert_eq!(off(), [false; 3]);

    home.set(&[("overflow.exclude", api.join("secret").to_str().unwrap())]);
    std::fs::create_dir(tree.join("secret")).unwrap();
    let overflow = config::Settings::load(&home.paths).unwrap().overflow;
    assert_eq!([tree.join("secret"), tree.clone()].map(|it| overflow.forbids(&it)), [true, false]);
    home.write(&format!("work/api/{}", config::overflow::FORBIDDING_FILE), "");
    assert!(overflow.forbids(&tree));

    git(home, &api, &["worktree", "remove", "--force", tree.to_str().unwrap()]);
    home.hook("Stop", in_tree.session(), json!({ "cwd": tree }));
    run_in(home, &api, &["off", "--repository"]).ok();
    world.run(&mut in_tree, "work").await;
    assert!(world.summaries().is_empty());
    assert_eq!(json_of(home, &["stats", "--json"])["by_repository"].as_array().unwrap().len(), 2);
}

#[test]
fn a_worktree_of_a_bare_repository_belongs_to_that() {
    let home = crate::terminal::home(crate::terminal::NOWHERE);
    make_repository(&home, &home.project);
    git(&home, &home.root, &["clone", "--bare", "project", "plain.git"]);
    git(&home, &home.root, &["clone", "--bare", "project", "pointed/.bare"]);
    home.write("pointed/.git", "gitdir: ./.bare\r\n");
    for repository in ["plain.git", "pointed"].map(|it| home.root.join(it)) {
        let tree = repository.with_extension("tree");
        git(&home, &repository, &["worktree", "add", "--detach", tree.to_str().unwrap()]);
        let checkout = config::checkout::Checkout::of(&tree);
        assert_eq!((checkout.repository, checkout.branch), (repository, None));
    }
}

#[tokio::test]
async fn inside_a_session_of_either_agent_that_session_is_meant() {
    let world = world(Config::default(), &[]);
    let (home, project) = (&world.home, &world.home.project);
    let outer = session(&world, project, Some("outer"), "hello").await;
    let inner = session(&world, project, Some("inner"), "hello").await;
    let decline = |variables: &[(&str, &str)]| {
        Ran::of(home.command(&["decline"]).envs(variables.iter().copied()), "")
    };
    let (claude, codex) = ("CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID");
    assert!(decline(&[]).failed().contains("several sessions"));
    assert!(acted_on(decline(&[(claude, outer.session())])).contains("outer"));
    assert!(
        acted_on(decline(&[(claude, outer.session()), (codex, inner.session())])).contains("inner")
    );
    assert!(decline(&[(claude, "another")]).failed().contains("has not used the gateway"));
    assert!(acted_on(decline(&[(codex, outer.session())])).contains("outer"));
}

#[tokio::test]
async fn each_session_is_shown_with_its_agent() {
    let world = world(Config::default(), &[]);
    let home = &world.home;
    session(&world, &home.project, None, "hello from one").await;
    let mut codex = world.codex(CodexConfig::default());
    world.run(&mut codex, "hello from the other").await;
    world.run(&mut codex, "hello again").await;
    let status = home.run(&["status"]).ok();
    assert!(
        status.contains("one\" (project, claude, ") && status.contains("other\" (codex, "),
        "{status}"
    );

    let agents = json_of(home, &["stats", "--json"])["by_agent"].take();
    let mut agents: Vec<_> = (agents.as_array().unwrap().iter())
        .map(|row| format!("{} {}", row["key"].as_str().unwrap(), row["requests"]))
        .collect();
    agents.sort();
    assert_eq!(agents, ["claude 1", "codex 2"]);
    let only = home.run(&["stats", "--agent", "Codex"]).ok();
    assert!(only.contains("from the other") && !only.contains("claude"), "{only}");
    assert!(home.run(&["forget", codex.session()]).ok().contains("Codex's own transcript"));
}

#[tokio::test]
async fn a_name_that_is_used_again_means_the_open_session_but_never_for_forget() {
    let world = world(Config::default(), &[]);
    let (home, project) = (&world.home, &world.home.project);
    let old = session(&world, project, Some("daily"), "hello").await;
    close(&world, &old, project);
    let new = session(&world, project, Some("daily"), "hello").await;
    assert!(acted_on(home.run(&["decline", "daily"])).contains(&new.session()[..8]));
    let choices = home.run(&["forget", "daily"]).failed();
    assert!([old, new].iter().all(|it| choices.contains(&it.session()[..8])), "{choices}");
}

#[tokio::test]
async fn a_command_can_be_aimed_at_a_subagent() {
    let world = world(Config::default(), &[]);
    let main = session(&world, &world.home.project, None, "hello").await;
    let mut subagent = main.subagent();
    world.run(&mut subagent, "work").await;
    let restore = |agent: Option<&str>| {
        let command = Command::new(main.session(), SessionCommand::Restore);
        let command = Command { agent: agent.map(str::to_owned), ..command };
        world.home.client().post::<Answer>("/command", &command)
    };
    assert!(restore(None).unwrap_err().to_string().contains("nothing to restore"));
    restore(subagent.agent_id()).unwrap();
    world.run(&mut subagent, "hello").await;
    assert!(!world.last().holds_summary());
}

#[tokio::test]
async fn release_takes_the_outgrown_session_and_with_all_every_one() {
    let world = world(Config { window: Some(50_000), ..Config::default() }, &[]);
    let (home, project) = (&world.home, &world.home.project);
    install_compacting_client(home);
    session(&world, project, Some("small"), "hello").await;
    assert!(home.run(&["release"]).ok().contains("none needs releasing"));
    let here = session(&world, project, Some("here"), "work").await;
    let gone = home.root.join("gone");
    let elsewhere = session(&world, &gone, Some("elsewhere"), "work elsewhere").await;
    close(&world, &here, project);
    assert!(home.run(&["release"]).ok().contains("Released session \"here\""));
    assert!(home.read("asked").contains(here.session()));

    let all = home.run(&["release", "--all"]);
    assert!(all.stdout.contains("\"here\"") && all.failed().contains("\"elsewhere\""));
    assert!(!home.read("asked").contains(elsewhere.session()));
    close(&world, &elsewhere, &gone);
    assert_eq!(home.run(&["release", "--all"]).ok().lines().count(), 2);
    assert!(home.read("asked").contains(elsewhere.session()));
}

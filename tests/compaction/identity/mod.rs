//! A summary, a view's restated text and the archive apply only to the content that they were made
//! from, and every form that the client gives that content finds them.

mod property;
mod real_client;
mod stored;

use control::{Answer, Lookup, Recall};
use sim::{Agent, AgentConfig, Config, Kind, Part, Reply, Sim};
use testkit::{Home, World};

/// A gateway that summarises when asked, and a model that gives every session the same reply.
fn world() -> World {
    let world = World::start(Config::default(), &[("idle.mode", "off")]);
    always_say(&world.sim, "ok".into());
    world
}

fn always_say(sim: &Sim, reply: String) {
    sim.set_model(move |request| {
        (request.kind == Kind::Ordinary).then(|| Reply::new(vec![Part::Text(reply.clone())]))
    });
}

/// The ways to attach a secret to a new session's first prompt.
const ATTACH: [fn(&World, &str) -> Agent; 5] = [
    |world, secret| opening(world, AgentConfig::default(), &reminder(&file(secret))),
    |world, secret| {
        opening(world, AgentConfig { claude_md: secret.into(), ..AgentConfig::default() }, "")
    },
    |world, secret| {
        let mut agent = world.agent(AgentConfig::default());
        agent.add_context(&format!("UserPromptSubmit hook additional context: {secret}"));
        agent.prompt(&long_prompt(""));
        agent
    },
    |world, secret| {
        let mut agent = opening(world, AgentConfig::default(), "");
        agent.prompt(&format!("The user sent a new message while you were working:\n{secret}"));
        agent
    },
    |world, secret| {
        let config = AgentConfig { model: "claude-sonnet-4-6".into(), ..AgentConfig::default() };
        opening(world, config, &reminder(&format!("The user selected lines 1 to 1:\n{secret}")))
    },
];

fn opening(world: &World, config: AgentConfig, attached: &str) -> Agent {
    let mut agent = world.agent(config);
    agent.prompt(&long_prompt(attached));
    agent
}

/// Long enough to be worth a summary.
fn long_prompt(attached: &str) -> String {
    let padding = reminder(&"Nothing of note here. ".repeat(2_000));
    format!("Here is @spec.md now. Reply only with ok{attached}{padding}")
}

fn reminder(text: &str) -> String {
    format!("<system-reminder>\n{text}\n</system-reminder>")
}

fn file(text: &str) -> String {
    format!("Result of calling the Read tool:\n1\t{text}")
}

/// Ends the turn, has it summarised, and sends a prompt that carries the summary.
async fn compact(world: &World, agent: &mut Agent) {
    world.finish(agent).await;
    world.home.run(&["compact", agent.session()]).ok();
    world.settle().await;
    world.run(agent, "next").await;
    assert!(world.last().holds_summary());
}

/// Sends a prompt, which must reach the upstream as the client wrote it.
async fn assert_untouched(world: &World, agent: &mut Agent, prompt: &str) {
    agent.prompt(prompt);
    let body = agent.next_body();
    world.finish(agent).await;
    assert!(world.last().body == body, "the request was rewritten");
}

fn recalls(home: &Home, session: &str, query: &str) -> bool {
    let lookup = Lookup { query: Some(query.into()), ..Lookup::default() };
    let recall = Recall { session: Some(session.into()), lookup, ..Recall::default() };
    home.client().post::<Answer>("/recall", &recall).unwrap().text.starts_with("id ")
}

#[tokio::test(flavor = "multi_thread")]
async fn the_same_dialogue_with_another_attachment_gets_neither_summary_nor_archive() {
    for (way, attach) in ATTACH.into_iter().enumerate() {
        let world = world();
        let (mut first, mut second) = (attach(&world, "aardvark"), attach(&world, "bandicoot"));
        let mut bare = opening(&world, AgentConfig::default(), "");
        compact(&world, &mut first).await;
        for other in [&mut second, &mut bare] {
            world.finish(other).await;
            assert_untouched(&world, other, "next").await;
            assert!(!recalls(&world.home, other.session(), "aardvark"));
        }
        // CLAUDE.md is the same in every session, so the archive leaves it out.
        assert_eq!(recalls(&world.home, first.session(), "aardvark"), way != 1, "{way}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn two_histories_with_one_dialogue_each_keep_their_own_summary_over_a_restart() {
    let mut world = world();
    let secrets = ["aardvark", "bandicoot"];
    let mut agents = secrets.map(|secret| {
        let config = AgentConfig { claude_md: secret.into(), ..AgentConfig::default() };
        opening(&world, config, &reminder(&file(secret)))
    });
    let mut openings = Vec::new();
    for agent in &mut agents {
        compact(&world, agent).await;
        openings.push(world.last().json()["messages"][0].clone());
    }
    assert_ne!(openings[0], openings[1]);
    world.restart();
    for (own, agent) in agents.iter_mut().enumerate() {
        world.run(agent, "again").await;
        let (sent, other) = (world.last(), secrets[1 - own]);
        assert_eq!(sent.json()["messages"][0], openings[own]);
        assert!(sent.mentions(secrets[own]) && !sent.mentions(other));
        assert!(recalls(&world.home, agent.session(), secrets[own]));
        assert!(!recalls(&world.home, agent.session(), other));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rewind_that_attaches_another_file_leaves_its_summary_behind() {
    let world = world();
    let mut agent = ATTACH[0](&world, "aardvark");
    compact(&world, &mut agent).await;
    assert!(agent.rewind() && agent.rewind());
    world.run(&mut agent, &long_prompt(&reminder(&file("bandicoot")))).await;
    assert_untouched(&world, &mut agent, "next").await;
    assert!(!recalls(&world.home, agent.session(), "aardvark"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_view_never_restates_what_only_another_branch_attached() {
    let world = world();
    let mut agent = opening(&world, AgentConfig::default(), "");
    world.finish(&mut agent).await;
    world.home.run(&["compact", agent.session()]).ok();
    world.settle().await;
    for (own, other) in [("aardvark", "bandicoot"), ("bandicoot", "aardvark")] {
        let mut branch = agent.fork();
        let rules = reminder(&format!("Contents of /project/sub/CLAUDE.md:\n\n{own}"));
        world.run(&mut branch, &format!("next{rules}")).await;
        let sent = world.last();
        assert!(sent.holds_summary() && sent.mentions(own) && !sent.mentions(other));
    }
}

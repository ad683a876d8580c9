//! `pauseless statusline`.

use std::time::Duration;

use serde_json::{Value, json};
use sim::{AgentConfig, Aim, Config, Fault, Profile, Sim};
use testkit::{Ran, World};

use crate::terminal::{session, world};

fn line(world: &World, session: &str, options: &[&str]) -> String {
    let input = format!("\u{feff}{}\r\n", json!({ "session_id": session }));
    Ran::of(world.home.command(&["statusline"]).args(options), &input).ok()
}

#[tokio::test]
async fn it_names_who_answers_for_as_long_as_an_overflow_lasts() {
    let secondary = Sim::start(Config { profile: Profile::Chat, ..Config::default() }).unwrap();
    let url = format!("{}/v1", secondary.url());
    let settings =
        [("overflow.url", &*url), ("overflow.api", "chat"), ("overflow.model", "other/model")];
    let world = world(Config::default(), &settings);
    let key = format!("overflow {}", secondary.url());
    host::secrets::set(&world.home.paths, &key, "made-up-key").unwrap();
    let mut agent = world.agent(AgentConfig::subscriber());
    world.run(&mut agent, "hello").await;
    let id = agent.session().to_owned();
    let model = || line(&world, &id, &["--format", "{model}"]);
    let plan_model = model();

    let resets_in = Duration::from_mins(20);
    world.sim.inject_times(
        Aim::Any,
        Fault::PlanLimit { claim: "five_hour", resets_in },
        usize::MAX,
    );
    world.run(&mut agent, "hello").await;
    let serving =
        format!("overflow to other/model at {}, $", secondary.url().replace("http://", ""));
    let slash = world.home.hook("UserPromptSubmit", &id, json!({ "prompt": "/pauseless:status" }));
    for text in
        [line(&world, &id, &[]), world.home.run(&["status"]).ok(), slash["reason"].to_string()]
    {
        assert!(text.contains(&serving) && text.contains(" today"), "{text}");
    }
    let facts: Value = serde_json::from_str(&line(&world, &id, &["--json"])).unwrap();
    assert_eq!(
        (model(), &facts["overflow"]["model"]),
        ("other/model\n".into(), &json!("other/model"))
    );

    world.sim.clock().advance(2 * resets_in);
    assert!(!line(&world, &id, &[]).contains("overflow"));
    assert_eq!(model(), plan_model);
}

#[tokio::test]
async fn a_format_keeps_its_colours_and_a_name_stays_text() {
    let world = world(Config::default(), &[]);
    let agent = session(&world, &world.home.project, Some("a · {id}"), "hello").await;
    let format = "\u{1b}[2m{NAME}\u{1b}[0m · on {branch} · #{?x} {swaps}";
    assert_eq!(
        line(&world, agent.session(), &["--format", format]),
        "\u{1b}[2ma · {id}\u{1b}[0m · #{?x} 0\n"
    );
}

#[tokio::test]
async fn polling_does_not_keep_a_closed_session_in_memory() {
    let world = world(Config::default(), &[]);
    let agent = session(&world, &world.home.project, None, "hello").await;
    crate::terminal::close(&world, &agent, &world.home.project);
    for _ in 0..3 {
        line(&world, agent.session(), &[]);
        world.wait(Duration::from_secs(30)).await;
    }
    assert!(world.home.status().conversations.is_empty());
}

//! What the API asks of a request in the middle of a tool loop.

use serde_json::{Value, json};
use sim::{Agent, AgentConfig, Script};
use testkit::World;

use crate::compaction::swaps::{session, summarise, world};

#[tokio::test]
async fn the_effort_holds_straight_after_a_swap_that_reloads_a_tool() {
    for form in ["auto", "text"] {
        let world = world();
        world.home.set(&[("compaction.form", form)]);
        world.sim.on("fetch", Script::new().tool_search("WebFetch").bash_loop(14, 8_000));
        let mut agent = world.agent(AgentConfig::default());
        agent.prompt("fetch");
        for _ in 0..5 {
            world.step(&mut agent).await;
        }
        world.home.run(&["compact", agent.session()]).ok();
        world.settle().await;
        // A change of effort leaves the request's own as it was, for the cache's sake.
        let mut body: Value = serde_json::from_str(&agent.next_body()).unwrap();
        body["output_config"]["effort"] = "low".into();
        post(&world, &agent, &body).await;
        let last = world.last();
        assert!(last.holds_summary() && last.loaded_tools.contains("WebFetch"));
        assert_eq!(last.effort.as_deref(), Some("medium"), "{form}");
    }
}

#[tokio::test]
async fn a_swap_adds_nothing_after_results_while_a_server_tool_is_pending() {
    let world = world();
    let mut agent = session(&world).await;
    summarise(&world).await;
    post(&world, &agent.clone(), &awaiting_server(&mut agent)).await;
    assert!(world.last().holds_summary() && world.sim.violations().is_empty());
}

#[tokio::test]
async fn no_summary_ends_between_a_server_tools_call_and_its_result() {
    let world = world();
    let mut agent = session(&world).await;
    let mut body = awaiting_server(&mut agent);
    let reply = post(&world, &agent, &body).await;
    summarise(&world).await;
    let result =
        json!({ "type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [] });
    let text = reply["content"].as_array().unwrap().last().unwrap();
    body["messages"].as_array_mut().unwrap().extend([
        json!({ "role": "assistant", "content": [result, text] }),
        json!({ "role": "user", "content": "thanks" }),
    ]);
    post(&world, &agent, &body).await;
    assert!(world.last().holds_summary() && world.sim.violations().is_empty());
}

/// The request after a reply that has called a tool of the client's beside one of the server's.
fn awaiting_server(agent: &mut Agent) -> Value {
    agent.prompt("search");
    let mut body: Value = serde_json::from_str(&agent.next_body()).unwrap();
    let call = |kind, id, name| json!({ "type": kind, "id": id, "name": name, "input": {} });
    let calls =
        [call("server_tool_use", "srvtoolu_1", "web_search"), call("tool_use", "toolu_1", "Bash")];
    body["messages"].as_array_mut().unwrap().extend([
        json!({ "role": "assistant", "content": calls }),
        json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "toolu_1", "content": "ok" }] }),
    ]);
    body
}

async fn post(world: &World, agent: &Agent, body: &Value) -> Value {
    let mut body = body.clone();
    body["stream"] = false.into();
    let response = testkit::net::post_as(agent, body.to_string()).await;
    let reply = response.error_for_status().unwrap().json().await.unwrap();
    world.settle().await;
    reply
}

//! Turning `storage.enabled` off and on under the real binary.

use sim::{Agent, AgentConfig, Outcome};

use crate::privacy::crashes::{rig, until_swapped};

async fn say_and_compact(agent: &mut Agent, words: &str) {
    agent.run(words).await;
    assert_eq!(agent.compact(Some("be brief")).await.outcome, Outcome::Compacted);
    agent.run("hello").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn writes_stop_at_once_and_text_from_that_time_never_reaches_the_disk() {
    let (sim, home, mut agent) = rig();
    home.serve();
    until_swapped(&sim, &mut agent).await;

    home.run(&["config", "set", "storage.enabled", "false"]).ok();
    say_and_compact(&mut agent, "hello, said-while-off").await;
    say_and_compact(&mut Agent::new(home.url(), AgentConfig::default()), "said-while-off").await;

    home.run(&["config", "set", "storage.enabled", "true"]).ok();
    say_and_compact(&mut agent, "hello again").await;
    say_and_compact(&mut Agent::new(home.url(), AgentConfig::default()), "said-while-on").await;
    home.run(&["stop"]).ok();
    assert!(home.files_holding("said-while-off").is_empty());
    assert!(!home.files_holding("said-while-on").is_empty());
}

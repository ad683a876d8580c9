//! The commands that act on a thread.

use sim::{CodexConfig, Config};

use crate::codex::support::*;

#[tokio::test]
async fn a_restore_brings_back_the_full_history_until_the_user_asks_for_a_summary() {
    let mut world = world(Config::default(), &[]);
    let mut agent = worked(&world, CodexConfig::chatgpt()).await;
    assert!(world.home.run(&["summary"]).ok().contains("Simulated summary"));
    assert!(world.home.run(&["restore"]).ok().contains("the full history"));
    for _ in 0..2 {
        world.run(&mut agent, "hello").await;
        assert!(!world.last().holds_summary() && world.last().mentions(EARLY_OUTPUT));
        world.restart();
    }
    assert!(world.last().usage.cache_read > 50_000);

    world.home.run(&["compact", "--focus", "the parser"]).ok();
    for _ in 0..2 {
        world.run(&mut agent, "hello").await;
    }
    assert!(
        world.last().holds_text_summary && world.summaries().pop().unwrap().mentions("the parser")
    );
    assert_no_violation(&world.sim);
}

#[tokio::test]
async fn forget_deletes_a_threads_text_and_the_thread_goes_on() {
    let world = world(Config::default(), &[]);
    let mut agent = worked(&world, CodexConfig::default()).await;
    assert!(!world.home.files_holding(EARLY_OUTPUT).is_empty());
    assert!(world.home.files_holding(agent.config.login.secret()).is_empty());
    world.home.run(&["forget", agent.session()]).ok();
    world.run(&mut agent, "work").await;
    world.gateway().tick().await;
    for text in [EARLY_OUTPUT, PROMPT] {
        assert_eq!(world.home.files_holding(text), [""; 0].map(std::path::PathBuf::from));
    }
    assert!(agent.errors.is_empty() && world.last().holds_text_summary);
}

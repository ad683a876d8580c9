//! The real agents in a long tool loop, set up as docs/servers.md says.

use testkit::codex::Exec;
use testkit::{Home, Ran};

use crate::servers::real::script::filler;
use crate::servers::real::server::{LITELLM_KEY, MODEL, NOWHERE, Server, Slots};
use crate::servers::real::tap::{Exchange, Tap};

const WINDOW: u64 = 24_576;
/// Codex shortens an output of more than 10,000 bytes.
const STEP_TOKENS: u64 = 2_000;
const ANSWER: &str = "All parts are read.";

#[derive(Clone, Copy)]
enum Agent {
    Claude,
    Codex,
}

#[test]
#[ignore = "needs llama.cpp and the real client"]
fn claude_code_works_through_three_windows_on_one_slot() {
    on_llama(Agent::Claude, Slots::One);
}

#[test]
#[ignore = "needs llama.cpp and the real client"]
fn claude_code_works_through_three_windows_on_the_default_slots() {
    on_llama(Agent::Claude, Slots::Default);
}

#[test]
#[ignore = "needs llama.cpp and the real client"]
fn codex_works_through_three_windows_on_one_slot() {
    on_llama(Agent::Codex, Slots::One);
}

#[test]
#[ignore = "needs llama.cpp and the real client"]
fn codex_works_through_three_windows_on_the_default_slots() {
    on_llama(Agent::Codex, Slots::Default);
}

#[test]
#[ignore = "needs llama.cpp, LiteLLM and the real clients"]
fn both_agents_outgrow_the_window_with_litellm_between() {
    let llama = Server::llama("qwen3", WINDOW, Slots::One);
    let litellm = Server::litellm(&llama);
    for agent in [Agent::Claude, Agent::Codex] {
        let (home, tap) = (Home::new(NOWHERE), Tap::to(litellm.address));
        home.set(&[(&format!("models.{MODEL}.window"), &WINDOW.to_string())]);
        read_log(agent, &home, &tap, 1);
    }
}

/// Nothing tells the gateway the window but the server.
fn on_llama(agent: Agent, slots: Slots) {
    let llama = Server::llama("qwen3", WINDOW, slots);
    let (home, tap) = (Home::new(NOWHERE), Tap::to(llama.address));
    read_log(agent, &home, &tap, 3);
    let exchanges = tap.exchanges();
    // The cache has all that the last request had, unless the swap has changed that.
    let mut last: Option<&Exchange> = None;
    for exchange in exchanges.iter().filter(|it| it.prompt() > 0 && !it.asks_for_signature()) {
        if let Some(last) = last.filter(|last| last.prompt() < exchange.prompt()) {
            assert!(exchange.cached() + 100 >= last.prompt(), "{exchange:?} after {last:?}");
        }
        last = Some(exchange).filter(|it| it.is_step()).or(last);
    }
    if let Agent::Codex = agent {
        release_and_resume(&home, &tap);
    }
}

/// Has the agent read a log that fills this many windows, a part at each step.
fn read_log(agent: Agent, home: &Home, tap: &Tap, windows: u64) {
    let parts = (windows * WINDOW).div_ceil(STEP_TOKENS);
    for part in 1..=parts {
        let end = if part == parts { "CUE_DONE" } else { "" };
        home.write(&format!("project/{part}"), filler(part as usize, STEP_TOKENS as usize) + end);
    }
    home.write("project/step.sh", "echo >> steps; cat $(($(wc -l < steps))) || echo CUE_DONE");
    let answer = match agent {
        Agent::Claude => run_claude(home, tap),
        Agent::Codex => run_codex(home, tap),
    };
    assert_eq!((answer.trim(), home.read("project/steps").len() as u64), (ANSWER, parts));

    let exchanges = tap.exchanges();
    assert!(exchanges.iter().all(|it| it.error().is_none()));
    let steps: Vec<_> = exchanges.iter().filter(|it| it.is_step()).collect();
    // So the agent has neither repeated a request nor compacted by itself.
    assert_eq!(steps.len() as u64, parts + 1);
    assert!(steps.iter().all(|it| it.status == 200 && (1..WINDOW).contains(&it.prompt())));
    assert!(steps.last().unwrap().holds_summary());
    assert!(exchanges.iter().filter(|it| it.asks_for_signature()).count() <= 1);

    let status = home.status();
    let session = &status.conversations[0];
    let swaps = steps.windows(2).filter(|pair| pair[1].prompt() < pair[0].prompt()).count();
    let summaries = exchanges.iter().filter(|it| it.asks_for_summary()).count();
    println!("{swaps} swaps, {summaries} summaries, {} pauses", session.pauses);
    assert!(swaps as u64 >= windows && (swaps..=swaps + 1).contains(&summaries));
    assert_eq!((session.swaps as usize, session.outgrown), (swaps, true));
    assert_eq!((status.unreadable, &status.problems), (0, &Vec::new()));
}

/// With its own system prompt. All its tools together would fill this window.
fn run_claude(home: &Home, tap: &Tap) -> String {
    home.install_claude();
    let mut claude =
        home.claude(&["--model", MODEL, "--tools=Bash", "-p", "CUE_BASH: read the log."]);
    claude.env_remove("ANTHROPIC_API_KEY").env("ANTHROPIC_AUTH_TOKEN", LITELLM_KEY);
    Ran::of(claude.env("ANTHROPIC_BASE_URL", &tap.url), "").ok()
}

fn run_codex(home: &Home, tap: &Tap) -> String {
    home.install_codex_program();
    let settings = format!(
        "model = '{MODEL}'\nmodel_provider = 'own'\nweb_search = 'disabled'\n\
         sandbox_mode = 'danger-full-access'\nanalytics.enabled = false\n\n\
         [model_providers.own]\nname = 'Own'\nbase_url = '{}/v1'\n\
         experimental_bearer_token = '{LITELLM_KEY}'\n",
        tap.url
    );
    home.write(".codex/config.toml", settings);
    Exec::run(home.codex(&[]), &["CUE_EXEC: read the log."]).answer().to_owned()
}

fn release_and_resume(home: &Home, tap: &Tap) {
    home.run(&["release"]).ok();
    let resumed = Exec::run(home.plain_codex(&[]), &["resume", "--last", "CUE_DONE?"]);
    assert_eq!(resumed.answer(), ANSWER);
    let exchanges = tap.exchanges();
    assert!(exchanges.iter().all(|it| it.error().is_none()));
    assert!(exchanges.last().unwrap().holds_summary());
}

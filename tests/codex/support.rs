use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use codex::app::setup::hooks::{self, Handler};
use control::hook::{self, ClientFacts, HookEvent};
use control::{Answer, EventKind, Lookup, Recall};
use serde_json::json;
use sim::{CodexAgent, CodexConfig, Config, Record, Script, Sim};
use testkit::{Home, World};

pub const MINUTE: Duration = Duration::from_secs(60);
pub const PROMPT: &str = "work, and do not push";
/// Only the first call of `work` and its output have it.
pub const EARLY_OUTPUT: &str = "quokka-7731";

/// Each step of `work` adds about 2k tokens, and a summary starts at 20k.
pub fn world(config: Config, settings: &[(&str, &str)]) -> World {
    let world = World::start(config, &[&[("compaction.threshold", "20k")], settings].concat());
    let script = Script::new().bash(&format!("echo {EARLY_OUTPUT}")).bash_loop(30, 8_000);
    world.sim.on("work", script.answer("done"));
    world
}

/// A thread whose client is known to be open, with `work` typed.
pub fn working(world: &World, config: CodexConfig) -> CodexAgent {
    let mut agent = world.codex(config);
    let (pid, folder) = (Some(std::process::id()), world.home.project.clone());
    let client = ClientFacts { pid, folder, attended: true, ..ClientFacts::default() };
    let call = hook::Call::new("codex", agent.session().into(), HookEvent::Prompt, client);
    world.home.client().post::<hook::HookResponse>("/hook", &call).unwrap();
    agent.prompt(PROMPT);
    agent
}

/// The same after its turn, and so after three swaps or more.
pub async fn worked(world: &World, config: CodexConfig) -> CodexAgent {
    let mut agent = working(world, config);
    world.finish(&mut agent).await;
    agent
}

pub async fn until_summary_starts(world: &World, agent: &mut CodexAgent) {
    let started =
        || world.event_kinds().iter().filter(|it| matches!(it, EventKind::Started { .. })).count();
    let before = started();
    while started() == before {
        assert!(agent.is_busy(), "the turn ended with no summary");
        world.step_now(agent).await;
    }
}

/// What the `recall` tool answers.
pub fn recall(world: &World, agent: &CodexAgent, query: &str) -> String {
    let lookup = Lookup { query: Some(query.into()), ..Lookup::default() };
    let recall = Recall { session: Some(agent.session().into()), lookup, ..Recall::default() };
    world.home.client().post::<Answer>("/recall", &recall).unwrap().text
}

/// How often a request did not read all that the one before it had cached.
pub fn cache_misses(steps: &[Arc<Record>]) -> usize {
    steps.windows(2).filter(|pair| pair[1].usage.cache_read < cached(&pair[0])).count()
}

pub fn cached(record: &Record) -> u64 {
    record.usage.cache_read + record.usage.cache_write()
}

/// Where `text` last stands in the request.
#[track_caller]
pub fn position(record: &Record, text: &str) -> usize {
    String::from_utf8_lossy(&record.body).rfind(text).unwrap_or_else(|| panic!("lost: {text}"))
}

#[track_caller]
pub fn assert_no_violation(sim: &Sim) {
    let violations = sim.violations();
    let errors: Vec<_> = violations.iter().map(|it| (it.kind, &it.path, &it.error)).collect();
    assert_eq!(errors, []);
}

pub fn add_to_config(home: &Home, text: &str) {
    home.write(".codex/config.toml", home.read(".codex/config.toml") + text);
}

/// Adds a hook to `config.toml` as the `index`th of its event, with the trust that Codex would store.
pub fn add_hook(home: &Home, event: &str, index: usize, matcher: Option<&str>, command: &str) {
    let line = matcher.map(|matcher| format!("matcher = '{matcher}'\n")).unwrap_or_default();
    let handler = Handler { command: command.into(), ..Handler::default() };
    let key = hooks::key(home.root.join(".codex/config.toml").display(), event, index, 0);
    let (hash, command) = (handler.hash(event, matcher), json!(command));
    let hook = format!(
        "\n[[hooks.{event}]]\n{line}hooks = [{{ type = 'command', command = {command} }}]\n"
    );
    add_to_config(home, &format!("{hook}[hooks.state.'{key}']\ntrusted_hash = '{hash}'\n"));
}

/// A PNG of random pixels, which no encoder can make smaller.
pub fn noise_png(side: u32) -> Vec<u8> {
    let mut rows = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::none());
    let mut random = fastrand::Rng::with_seed(0);
    let mut row = vec![0; 1 + 3 * side as usize];
    for _ in 0..side {
        random.fill(&mut row[1..]);
        rows.write_all(&row).unwrap();
    }
    let header = [&side.to_be_bytes()[..], &side.to_be_bytes(), &[8, 2, 0, 0, 0]].concat();
    let mut png = b"\x89PNG\r\n\x1a\n".to_vec();
    for (name, data) in
        [(b"IHDR", header), (b"IDAT", rows.finish().unwrap()), (b"IEND", Vec::new())]
    {
        let (chunk, mut sum) = ([&name[..], &data].concat(), flate2::Crc::new());
        sum.update(&chunk);
        png.extend(
            [&(data.len() as u32).to_be_bytes()[..], &chunk, &sum.sum().to_be_bytes()].concat(),
        );
    }
    png
}

//! Having Codex compact its own rollout. The request goes through the gateway, over the swapped view.

use std::io::BufRead;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use config::{Paths, Settings, Upstream};
use control::Client;
use control::session::Inheritance;
use serde_json::{Value, json};

use super::launch::{self, OurHooks};
use super::provider::{BASE_URL, Provider, TABLES};
use super::route::Route;
use super::server::Server;
use super::{PROGRAM, env, rollout, thread};
use crate::api::OWN_FORK;

pub fn compact(
    paths: &Paths,
    gateway: SocketAddr,
    session: &str,
    folder: &Path,
) -> anyhow::Result<()> {
    let home = env::needed_codex_home()?;
    let rollout = rollout::find(&home.join("sessions/YEAR/MONTH/DAY/rollout"), session);
    let setup = thread::setup(paths, home, folder, session, rollout.as_deref())?;
    if let Some(reason) = launch::bypass(&setup) {
        bail!("{reason}");
    }
    let (settings, provider) = (Settings::load(paths)?, launch::provider(&setup)?);
    let route = Route::of(paths, &settings, &setup, &provider)?;
    // The app server takes no profile, and a provider's table may hold a key. So the table is
    // passed in a call, and not on the command line.
    let mut table = provider.table(&setup);
    table[BASE_URL] = route.prepare(paths, &settings, gateway)?.into();
    let (config, built_in) = match &provider {
        Provider::Custom(id) => (json!({ TABLES: { id: table } }), None),
        _ => (json!({}), Some(provider.clone())),
    };
    let start = |options: &[&str]| {
        // With our hooks this would count as a visit to the session, and end in a handoff.
        let (served, hooks) = (built_in.as_slice(), OurHooks::Off);
        let mut command = Command::new(PROGRAM);
        launch::through_gateway(&mut command, paths, &settings, &setup, gateway, served, hooks)?;
        // `codex exec` would send `/compact` to the model as text.
        Server::start(command.args(options).arg("app-server").current_dir(folder), MAX_WAIT)
    };

    let mut server = start(&[])?;
    let mut outcome =
        resume(&mut server, session, &config).and_then(|()| compact_thread(&mut server, session));
    if outcome.is_ok() {
        restate(&mut server, session, paths)?;
    }
    // Only OpenAI's own API is known to answer `compaction_trigger`.
    let is_elsewhere = route.upstream.openai_url != Upstream::default().openai_url;
    let summary = (outcome.is_err() && is_elsewhere && provider.compacts_remotely(&setup))
        .then(|| compact_copy(&mut server, session, &provider, table));
    server.finish();
    if let Some(Ok(items)) = summary {
        let mut server = start(&["--enable", RESETTING_FEATURE])?;
        outcome = resume(&mut server, session, &config)
            .and_then(|()| compact_thread(&mut server, session));
        let replaced = outcome.is_ok().then(|| append(&mut server, session, &items));
        if let Some(Ok(())) = replaced {
            restate(&mut server, session, paths)?;
        }
        server.finish();
        replaced.transpose().context(
            "Codex has emptied the session's context, and did not take the summary. Its rollout \
             and `pauseless recall` still have the text",
        )?;
    }
    outcome.context("Codex did not compact the session, and it is unchanged")
}

fn resume(server: &mut Server, thread: &str, config: &Value) -> anyhow::Result<()> {
    let options = json!({ "threadId": thread, "excludeTurns": true, "config": config });
    server.call("thread/resume", options).map(drop)
}

fn compact_thread(server: &mut Server, thread: &str) -> anyhow::Result<()> {
    server.call("thread/compact/start", json!({ "threadId": thread }))?;
    let end = server
        .wait_for(|it| it["method"] == "turn/completed" && it["params"]["threadId"] == thread)?;
    let turn = &end["params"]["turn"];
    let reason = turn["error"]["message"].as_str().unwrap_or("it was interrupted");
    ensure!(turn["status"] == "completed", "{reason}");
    Ok(())
}

/// Adds the findings of our summaries and the user's pins, which Codex's compaction does not keep.
/// The findings are the model's own words, and so get no more authority than its replies have.
fn restate(server: &mut Server, thread: &str, paths: &Paths) -> anyhow::Result<()> {
    let path = format!("/sessions/{thread}/inheritance");
    let Inheritance { findings, pins } = Client::connect(paths)?.post(&path, &())?;
    let texts = [("assistant", "output_text", findings), ("developer", "input_text", pins)];
    let items = texts.into_iter().filter_map(|(role, kind, text)| {
        Some(json!({ "type": "message", "role": role, "content": [{ "type": kind, "text": text? }] }))
    });
    let items: Vec<_> = items.collect();
    if items.is_empty() {
        return Ok(());
    }
    append(server, thread, &items.into())
        .context("Codex has compacted the session, and did not take the earlier findings and pins")
}

fn append(server: &mut Server, thread: &str, items: &Value) -> anyhow::Result<()> {
    server.call("thread/inject_items", json!({ "threadId": thread, "items": items })).map(drop)
}

/// The items that Codex leaves of a thread when it asks for a summary in words. A thread cannot
/// change its provider, so a fork is compacted, on a copy of the provider, and then deleted.
fn compact_copy(
    server: &mut Server,
    thread: &str,
    provider: &Provider,
    mut table: Value,
) -> anyhow::Result<Value> {
    if *provider == Provider::OpenAi {
        (table["name"], table["requires_openai_auth"]) = ("OpenAI".into(), true.into());
    }
    table["capabilities"]["remote_compaction"] = "unsupported".into();
    let options = json!({
        "threadId": thread,
        "excludeTurns": true,
        // The gateway then counts the compaction as the thread's own.
        "threadSource": format!("{OWN_FORK}{thread}"),
        "modelProvider": COPY,
        "config": { TABLES: { COPY: table } },
    });
    let fork = server.call("thread/fork", options)?["thread"].take();
    let (id, rollout) = fork["id"].as_str().zip(fork["path"].as_str()).context("no fork")?;
    let items = compact_thread(server, id).and_then(|()| {
        let items = last_compaction(rollout.as_ref())?;
        // The thread itself is emptied only if Codex is known to take these.
        append(server, id, &items)?;
        Ok(items)
    });
    _ = server.call("thread/delete", json!({ "threadId": id }));
    items
}

fn last_compaction(rollout: &Path) -> anyhow::Result<Value> {
    let lines = client::transcript::open(rollout)?.lines().map_while(Result::ok);
    let entries = lines.flat_map(|line| serde_json::from_str::<Value>(&line));
    let last = entries.filter(|entry| entry["type"] == "compacted").last();
    let items = last.map(|mut entry| entry["payload"]["replacement_history"].take());
    items
        .filter(|it| it.as_array().is_some_and(|it| !it.is_empty()))
        .context("no summary was stored")
}

const MAX_WAIT: Duration = Duration::from_mins(15);
/// The id of the provider's copy.
const COPY: &str = "pauseless";
/// With this feature on, Codex compacts by emptying the context, and makes no request.
const RESETTING_FEATURE: &str = "token_budget";

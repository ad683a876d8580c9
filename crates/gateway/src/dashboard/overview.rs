//! What the gateway has saved, and what it has been doing.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use axum::response::Response;
use config::overflow::{Provider, Slot};
use control::session::label;
use engine::cost::SUMMARY_TIME;
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use store::ledger::{AccountReport, Filter, Group, Totals};

use super::{Dashboard, Shared, activity};
use crate::net;
use crate::refusal::Refusal;
use crate::state::status;

#[derive(Serialize, JsonSchema)]
pub struct About {
    clients: Vec<Client>,
    version: &'static str,
    demo: bool,
    #[schemars(with = "String")]
    now: Timestamp,
    problems: Vec<String>,
    awake: bool,
    hotspot: bool,
}

#[derive(Serialize, JsonSchema)]
struct Client {
    id: &'static str,
    name: &'static str,
    program: &'static str,
    /// `None` for a client that cannot overflow.
    overflow: Option<ClientOverflow>,
}

#[derive(Serialize, JsonSchema)]
struct ClientOverflow {
    /// The command that sets overflow up for this client.
    setup: &'static str,
    presets: Vec<&'static str>,
    chain: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Overview {
    #[schemars(with = "Option<String>")]
    since: Option<Date>,
    #[schemars(with = "String")]
    today: Date,
    /// Whether the ledger is empty, for any period.
    unused: bool,
    sessions: usize,
    assumed_pause_seconds: u64,
    #[schemars(with = "Totals")]
    total: Value,
    plans: Vec<AccountReport>,
    #[schemars(with = "Vec<Group>")]
    by_day: Value,
    #[schemars(with = "Vec<Group>")]
    by_repository: Value,
    #[schemars(with = "Vec<Group>")]
    by_model: Value,
    #[schemars(with = "Vec<Group>")]
    by_client: Value,
    repository_names: BTreeMap<String, String>,
    events: Vec<activity::Activity>,
}

pub async fn about(State(dashboard): Shared) -> Json<About> {
    let core = &dashboard.core;
    let settings = core.settings.get();
    let clients = core.clients.iter().map(|client| {
        let name = client.dialect().spec().client_name;
        let presets = Provider::ALL.map(Provider::title);
        let overflow =
            client.overflow().ok().map(|adapter| adapter.slot()).map(|slot| ClientOverflow {
                setup: slot.setup_command(),
                presets: if slot == Slot::Provider { presets.into() } else { Vec::new() },
                chain: settings.overflow.chain_of(slot).into(),
            });
        Client { id: client.id(), name, program: client.spec().program, overflow }
    });
    Json(About {
        clients: clients.collect(),
        version: control::VERSION,
        demo: core.paths.demo_mark().exists(),
        now: core.now(),
        problems: status::problems(core),
        awake: settings.awake.enabled,
        hotspot: settings.hotspot.name.is_some(),
    })
}

#[derive(Deserialize)]
pub struct Period {
    pub days: Option<NonZeroU16>,
}

pub async fn overview(State(dashboard): Shared, Query(Period { days }): Query<Period>) -> Response {
    dashboard
        .answer(move |core| {
            let since = days.map(|days| Filter::first_day(core.now(), days.get()));
            let ledger = core.storage.costs.ledger()?;
            let filter = Filter { since, ..Filter::default() };
            let report = ledger.report(&filter)?;
            let rows = |groups: &[Group]| Value::from_iter(groups.iter().map(Group::to_json));
            let labels = status::labels(core);
            let sessions = report.by_session.iter().filter(|it| labels.contains_key(&it.key));
            let paths =
                BTreeSet::from_iter(report.by_repository.iter().map(|it| PathBuf::from(&it.key)));
            let names = paths.iter().map(|path| {
                (path.to_string_lossy().into_owned(), label::repository_name(path, &paths))
            });
            let unused =
                report.by_day.is_empty() && ledger.report(&Filter::default())?.by_day.is_empty();
            Ok(Overview {
                since,
                today: Filter::first_day(core.now(), 1),
                unused,
                sessions: sessions.count(),
                assumed_pause_seconds: SUMMARY_TIME.as_secs(),
                total: report.total.to_json(),
                plans: ledger.plan_report(&filter, &core.settings.get().plan)?.accounts,
                by_day: rows(&report.by_day),
                by_repository: rows(&report.by_repository),
                by_model: rows(&report.by_model),
                by_client: rows(&report.by_client),
                repository_names: names.collect(),
                events: activity::recent(core, &labels),
            })
        })
        .await
}

pub async fn estimate(State(dashboard): Shared, headers: HeaderMap) -> Result<Response, Refusal> {
    read_transcripts(&dashboard, &headers, &["estimate", "--json"]).await
}

/// Answers with what pauseless prints for `args`. The transcripts are read by a child process, so
/// that the gateway's memory does not grow with them.
pub async fn read_transcripts(
    dashboard: &Dashboard,
    headers: &HeaderMap,
    args: &[&str],
) -> Result<Response, Refusal> {
    let mut command = tokio::process::Command::new(control::daemon::program()?);
    command.args(args);
    let sign_in = dashboard.browsers.sign_in_of(headers).unwrap_or_default();
    for client in dashboard.core.clients.iter() {
        match sign_in.config_folders.get(client.id()) {
            Some(Some(folder)) => _ = command.env(client.spec().config_variable, folder),
            Some(None) => _ = command.env_remove(client.spec().config_variable),
            None => {}
        }
    }
    let output = host::program::output(&mut command, b"", ESTIMATE_TIME).await?;
    match output.status.success() {
        true => Ok(net::respond(StatusCode::OK, "application/json", output.stdout)),
        false => {
            Err(String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("error: ").into())
        }
    }
}

const ESTIMATE_TIME: Duration = Duration::from_secs(10 * 60);

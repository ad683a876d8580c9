//! `pauseless doctor --live`: what only a real account can settle.
//!
//! The real client does a small task through a gateway of its own, in a throwaway home. So the
//! credential stays between those two, and the outcome is read from that gateway's records.

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use client::trial::{PATIENCE, Task, without_identifiers};
use config::units::Dollars;
use config::{Intercept, Paths, Settings, env, files, routes};
use control::session::{self, SessionCommand};
use control::{Answer, Client, EventKind, Status, daemon};
use conversation::view::InsertedMessages;
use store::checkpoints::Checkpoints;
use store::ledger::{Kind, Ledger, Point};
use tempfile::TempDir;

use super::agents;
use super::findings::Report;
use crate::terminal::{confirm, say};

pub fn run(
    paths: &Paths,
    client: agents::Client,
    model: Option<&str>,
    yes: bool,
) -> anyhow::Result<ExitCode> {
    let driver = client.trial()?;
    let (settings, version) = (Settings::load(paths)?, agents::version(client)?);
    if let Some(reason) = client.read_setup("/".as_ref(), &[])?.bypass_reason() {
        bail!("{reason}, so there is nothing to try");
    }
    eprintln!(
        "This has {} do a small task on your own login or key, with one summary and one\n\
         keep-warm read: {}, and up to a few minutes.",
        client.name(),
        driver.cost()
    );
    confirm("Spend that?", yes)?;
    let trial = Trial::new(paths, client, settings)?;
    let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
    let mode = if client.has_modes() { trial.settings.intercept } else { Intercept::BaseUrl };
    say(format!("pauseless {} on {os} {arch}, {mode} mode; {version}", control::VERSION))?;
    let mut report = Report::default();
    match trial.session(model) {
        Ok(task) => trial.judge(task, &mut report)?,
        Err(error) => {
            let cause = without_identifiers(&format!("{error:#}"));
            report.add(Err(anyhow!("the task did not finish: {cause}")))?;
        }
    }
    for event in trial.status().map(|status| status.events).unwrap_or_default() {
        say(format!("event    {}", event.kind))?;
    }
    config::set(&trial.paths, &[("intercept", &Intercept::Proxy.to_string())])?;
    if let Some(verdict) = driver.verdict_on_proxy(trial.launcher()?)? {
        say(format!("\n{verdict}"))?;
    }
    Ok(if report.problems == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

struct Trial {
    client: agents::Client,
    paths: Paths,
    settings: Settings,
    /// Where the client works.
    folder: PathBuf,
    _dir: TempDir,
}

/// A task that ran to its end.
struct Finished {
    session: String,
    findings: Vec<anyhow::Result<String>>,
}

impl Trial {
    /// Of the user's settings it takes only the way to the upstream.
    fn new(own: &Paths, client: agents::Client, settings: Settings) -> anyhow::Result<Self> {
        let dir = tempfile::Builder::new().prefix("pauseless-").tempdir()?;
        let (paths, folder) = (Paths::under(&dir.path().join("home")), dir.path().join("task"));
        files::write_private(&folder.join("step.sh"), include_bytes!("step.sh"))?;
        // After `enable`, the client's settings may name one of these.
        for file in fs_err::read_dir(own.routes()).into_iter().flatten().flatten() {
            if let Some(route) = routes::load(own, &file.file_name().to_string_lossy()) {
                routes::save(&paths, &route)?;
            }
        }
        let listen = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.to_string();
        let mut values = config::get(&settings, "upstream")?;
        values.extend(config::get(&settings, "intercept")?);
        let values =
            values.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)));
        let own = [
            ("listen", &*listen),
            ("idle.mode", "off"),
            ("idle.keep_warm", "1"),
            ("log.level", "debug"),
        ];
        let settings = config::set(&paths, &values.chain(own).collect::<Vec<_>>())?;
        Ok(Self { client, paths, settings, folder, _dir: dir })
    }

    fn session(&self, model: Option<&str>) -> anyhow::Result<Finished> {
        let mut task = self.client.trial()?.start(self.launcher()?, model)?;
        let waiting = self.folder.join("waiting");
        let is_done = wait_until(&mut *task, "the fifth step", || waiting.exists())?;
        ensure!(!is_done, "the model ended the task early: try another with --model");
        let session = task.session().context("the client named no session")?.to_owned();
        let order = session::Command::new(&session, SessionCommand::Compact { focus: None });
        Client::connect(&self.paths)?.post::<Answer>("/command", &order)?;
        let is_over =
            |it: &EventKind| matches!(it, EventKind::Ready { .. } | EventKind::Failed { .. });
        let written = || self.status().is_ok_and(|it| it.events.iter().any(|it| is_over(&it.kind)));
        wait_until(&mut *task, "the summary", written)?;
        // Idle work falls due seconds after the last reply, and not minutes.
        config::set(&self.paths, &[("idle.mode", "warm-only"), ("idle.cache_lifetime", "10s")])?;
        task.expect_swap();
        fs_err::remove_file(waiting)?;
        wait_until(&mut *task, "the end of the task", || false)?;
        daemon::wait_for(Duration::from_secs(40), || {
            std::thread::sleep(LOOK_AGAIN);
            self.requests(&session).ok()?.iter().any(|it| it.kind == Kind::KeepWarm).then_some(())
        });
        Ok(Finished { session, findings: task.findings() })
    }

    fn judge(&self, task: Finished, report: &mut Report) -> anyhow::Result<()> {
        let session = &task.session;
        let requests = self.requests(session)?;
        let last = |kind| requests.iter().rev().find(|it| it.kind == kind);
        let stored = Checkpoints::open(Some(&self.paths.database()))?;
        let (keys, catalog) = (stored.used_by(session)?, stored.catalog()?);
        let checkpoint = keys.iter().find_map(|key| catalog.checkpoint(*key));
        let views = keys.iter().filter(|key| catalog.checkpoint(**key).is_none());
        let sent_signed =
            views.filter_map(|key| stored.text::<InsertedMessages>(*key).ok()?).any(|it| it.signed);
        report.add(match checkpoint.map(|it| it.signed) {
            Some(true) => Ok("signed summary: the API wrote one".into()),
            Some(false) => {
                Ok("signed summary: not in use here, so a text summary was written".into())
            }
            None => Err(anyhow!("no summary was written")),
        })?;
        report.add(read_cache("the summary", last(Kind::Summary)))?;
        let swap = self.status()?.events.into_iter().find_map(|event| match event.kind {
            EventKind::Swapped { before, after, .. } => Some((before, after)),
            _ => None,
        });
        let form = if sent_signed { "signed" } else { "text" };
        report.add(swap.context("mid-loop swap: none was made").map(|(before, after)| {
            format!("mid-loop swap: accepted in {form} form, {before} to {after} tokens")
        }))?;
        if swap.is_some() {
            task.findings.into_iter().try_for_each(|finding| report.add(finding))?;
        }
        let log = fs_err::read_to_string(self.paths.log()).unwrap_or_default();
        self.client
            .trial()?
            .read_log(&log)
            .into_iter()
            .try_for_each(|text| report.add(Ok(text)))?;
        report.add(read_cache("the last request after the swap", last(Kind::Turn)))?;
        report.add(read_cache("keep-warm", last(Kind::KeepWarm)))?;
        let dollars: Option<f64> = requests.iter().map(|it| it.dollars).sum();
        let cost =
            dollars.map(|it| format!(", about {} at API prices", Dollars(it))).unwrap_or_default();
        let model = last(Kind::Turn).map_or("no model", |it| &it.model);
        Ok(say(format!("spent    {} requests to {model}{cost}", requests.len()))?)
    }

    fn launcher(&self) -> anyhow::Result<Command> {
        let mut command = Command::new(daemon::program()?);
        command.args(["run", "--agent", self.client.id()]).env(env::HOME, &self.paths.data);
        command.current_dir(&self.folder).stderr(Stdio::null());
        Ok(command)
    }

    fn status(&self) -> Result<Status, control::Error> {
        Client::connect(&self.paths)?.get("/status")
    }

    fn requests(&self, session: &str) -> anyhow::Result<Vec<Point>> {
        Ok(Ledger::open(&self.paths)?.series(session, 100)?)
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        _ = daemon::stop(&self.paths);
    }
}

/// Returns whether the task is done, which also ends the wait.
fn wait_until(
    task: &mut dyn Task,
    what: &str,
    mut has_come: impl FnMut() -> bool,
) -> anyhow::Result<bool> {
    let look = || {
        std::thread::sleep(LOOK_AGAIN);
        task.poll().map(|is_done| (is_done || has_come()).then_some(is_done)).transpose()
    };
    daemon::wait_for(PATIENCE, look).with_context(|| format!("gave up waiting for {what}"))?
}

fn read_cache(what: &str, request: Option<&Point>) -> anyhow::Result<String> {
    let request = request.with_context(|| format!("cache: {what} was never made"))?;
    let text =
        format!("cache: {what} read {} of {} tokens from it", request.cache_read, request.context);
    ensure!(request.cache_read * 2 > request.context, text);
    Ok(text)
}

const LOOK_AGAIN: Duration = Duration::from_millis(200);

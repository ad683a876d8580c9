//! `pauseless doctor --live`: what only a real account can settle.
//!
//! The real client does a small task through a gateway of its own, in a throwaway home. So the
//! credential stays between those two, and the outcome is read from that gateway's records.

mod headless;

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use config::units::Dollars;
use config::{Intercept, Paths, Settings, env, files};
use control::session::{self, SessionCommand};
use control::{Answer, Client, EventKind, Status, daemon};
use conversation::view::InsertedMessages;
use store::checkpoints::Checkpoints;
use store::ledger::{Kind, Ledger, Point};
use tempfile::TempDir;

use super::doctor::{Report, client_version};
use crate::CLIENT;
use crate::terminal::{confirm, say};
use headless::{LOOK_AGAIN, PATIENCE, Session, ToolCall, without_identifiers};

pub fn run(paths: &Paths, model: &str, yes: bool) -> anyhow::Result<ExitCode> {
    let (settings, version) = (Settings::load(paths)?, client_version()?);
    if let Some(reason) = CLIENT.read_setup("/".as_ref(), &[])?.bypass_reason() {
        bail!("{reason}, so there is nothing to try");
    }
    eprintln!(
        "This has Claude Code do a small task on your own login or key, with one summary and one\n\
         keep-warm read: about 10 cents at Sonnet's API prices, and up to a few minutes."
    );
    confirm("Spend that?", yes)?;
    let trial = Trial::new(settings)?;
    let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
    let mode = trial.settings.intercept;
    say(format!("pauseless {} on {os} {arch}, {mode} mode; {version}", control::VERSION))?;
    let mut report = Report::default();
    match trial.session(model) {
        Ok(task) => trial.judge(&task, &mut report)?,
        Err(error) => report.add(Err(error.context("the task did not finish")))?,
    }
    for event in trial.status().map(|status| status.events).unwrap_or_default() {
        say(format!("event    {}", event.kind))?;
    }
    say(format!(
        "\nRemote Control, as `claude doctor` sees it in proxy mode:\n{}",
        trial.remote_control()?
    ))?;
    Ok(if report.problems == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

struct Trial {
    paths: Paths,
    settings: Settings,
    /// Where the client works.
    folder: PathBuf,
    _dir: TempDir,
}

impl Trial {
    /// Of the user's settings it takes only the way to the upstream.
    fn new(settings: Settings) -> anyhow::Result<Self> {
        let dir = tempfile::Builder::new().prefix("pauseless-").tempdir()?;
        let (paths, folder) = (Paths::under(&dir.path().join("home")), dir.path().join("task"));
        files::write_private(&folder.join("step.sh"), include_bytes!("step.sh"))?;
        let listen = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.to_string();
        let mut values = config::get(&settings, "upstream")?;
        values.extend(config::get(&settings, "intercept")?);
        let values =
            values.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)));
        let own = [("listen", &*listen), ("idle.mode", "off"), ("idle.keep_warm", "1")];
        let settings = config::set(&paths, &values.chain(own).collect::<Vec<_>>())?;
        Ok(Self { paths, settings, folder, _dir: dir })
    }

    fn session(&self, model: &str) -> anyhow::Result<Finished> {
        let mut client = Session::start(self.client()?.arg(format!("--model={model}")), TASK)?;
        let waiting = self.folder.join("waiting");
        client.wait_until("the fifth step", || waiting.exists())?;
        ensure!(
            client.result.is_none(),
            "the model ended the task early: try another with --model"
        );
        let session = client.id.clone().context("the client named no session")?;
        let order = session::Command::new(&session, SessionCommand::Compact { focus: None });
        Client::connect(&self.paths)?.post::<Answer>("/command", &order)?;
        let is_over =
            |it: &EventKind| matches!(it, EventKind::Ready { .. } | EventKind::Failed { .. });
        let written = || self.status().is_ok_and(|it| it.events.iter().any(|it| is_over(&it.kind)));
        client.wait_until("the summary", written)?;
        // Idle work falls due seconds after the last reply, and not minutes.
        config::set(&self.paths, &[("idle.mode", "warm-only"), ("idle.cache_lifetime", "10s")])?;
        let calls_before_swap = client.calls.len();
        fs_err::remove_file(waiting)?;
        client.wait_until("the end of the task", || false)?;
        daemon::wait_for(Duration::from_secs(40), || {
            std::thread::sleep(LOOK_AGAIN);
            self.requests(&session).ok()?.iter().any(|it| it.kind == Kind::KeepWarm).then_some(())
        });
        let calls_after_swap = client.calls.split_off(calls_before_swap);
        let loaded = client.calls.iter().any(|call| call.tool == SEARCH_TOOL && call.succeeded);
        Ok(Finished { session, mode: client.mode.take(), loaded, calls_after_swap })
    }

    fn judge(&self, task: &Finished, report: &mut Report) -> anyhow::Result<()> {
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
                Ok("signed summary: not to be had here, so a text summary was written".into())
            }
            None => Err(anyhow::anyhow!("no summary was written")),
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
            report.add(task.auto_mode())?;
            report.add(task.deferred_tool())?;
        }
        report.add(read_cache("the last request after the swap", last(Kind::Turn)))?;
        report.add(read_cache("keep-warm", last(Kind::KeepWarm)))?;
        let dollars: Option<f64> = requests.iter().map(|it| it.dollars).sum();
        let cost =
            dollars.map(|it| format!(", about {} at API prices", Dollars(it))).unwrap_or_default();
        let model = last(Kind::Turn).map_or("no model", |it| &it.model);
        Ok(say(format!("spent    {} requests to {model}{cost}", requests.len()))?)
    }

    /// The client's own verdict. Asking for it starts no remote session.
    fn remote_control(&self) -> anyhow::Result<String> {
        config::set(&self.paths, &[("intercept", &Intercept::Proxy.to_string())])?;
        let output = self.launcher()?.arg("doctor").stdin(Stdio::null()).output()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let part = text.lines().skip_while(|line| line.trim() != "Remote Control").skip(1);
        let part: Vec<_> =
            part.take_while(|line| !line.trim().is_empty()).map(without_identifiers).collect();
        Ok(match part.is_empty() {
            true => "  It says nothing of it. Try /remote-control in a session.".into(),
            false => format!("  {}", part.join("\n  ")),
        })
    }

    fn launcher(&self) -> anyhow::Result<Command> {
        let mut command = Command::new(daemon::program()?);
        command
            .arg("run")
            .env(env::HOME, &self.paths.data)
            .current_dir(&self.folder)
            .stderr(Stdio::null());
        Ok(command)
    }

    fn client(&self) -> anyhow::Result<Command> {
        let mut command = self.launcher()?;
        command.args([
            "-p",
            "--verbose",
            "--input-format=stream-json",
            "--output-format=stream-json",
        ]);
        command.args(["--no-session-persistence", "--strict-mcp-config", "--permission-mode=auto"]);
        command.arg(format!("--tools=Bash,{SEARCH_TOOL},{DEFERRED_TOOL}"));
        // So the task also runs where auto mode is not offered.
        command.args(["--allowedTools=Bash(sh step.sh)", "--max-turns=12"]);
        // The fifth step lasts as long as the summary takes.
        command.env("BASH_DEFAULT_TIMEOUT_MS", PATIENCE.as_millis().to_string());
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

/// What the client has shown of a task that ran to its end.
struct Finished {
    session: String,
    mode: Option<String>,
    /// The deferred tool was loaded in the part that was summarised.
    loaded: bool,
    calls_after_swap: Vec<ToolCall>,
}

impl Finished {
    fn auto_mode(&self) -> anyhow::Result<String> {
        if self.mode.as_deref() != Some("auto") {
            return Ok("auto mode: not offered for this account or model, so not tried".into());
        }
        let ran = self.calls_after_swap.iter().any(|call| call.tool == "Bash" && call.succeeded);
        ensure!(ran, "auto mode: no command ran after the swap");
        Ok("auto mode: on throughout, and a command ran after the swap".into())
    }

    fn deferred_tool(&self) -> anyhow::Result<String> {
        ensure!(self.loaded, "deferred tool: the model never loaded it: try another with --model");
        let mut calls = self.calls_after_swap.iter();
        match calls.find(|call| [SEARCH_TOOL, DEFERRED_TOOL].contains(&call.tool.as_str())) {
            Some(call) if call.tool == SEARCH_TOOL => {
                bail!("deferred tool: the model had to load it again after the swap")
            }
            Some(call) if call.succeeded => {
                Ok("deferred tool: still loaded after the swap, and called".into())
            }
            Some(_) => bail!("deferred tool: its call after the swap failed"),
            None => bail!("deferred tool: the model did not call it after the swap"),
        }
    }
}

fn read_cache(what: &str, request: Option<&Point>) -> anyhow::Result<String> {
    let request = request.with_context(|| format!("cache: {what} was never made"))?;
    let text =
        format!("cache: {what} read {} of {} tokens from it", request.cache_read, request.context);
    ensure!(request.cache_read * 2 > request.context, text);
    Ok(text)
}

const SEARCH_TOOL: &str = "ToolSearch";
/// The client defers it. It takes no input and changes nothing.
const DEFERRED_TOOL: &str = "CronList";
const TASK: &str = "This is a test of a local gateway. Make one tool call at a time. First load CronList \
    with ToolSearch, and do not call it yet. Then run exactly `sh step.sh` with the Bash tool, in the \
    foreground, again and again until it says that the last step is done. Then call CronList once, and \
    answer: done";

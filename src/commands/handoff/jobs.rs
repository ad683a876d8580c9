//! Asking for a job, and telling how jobs stand.

use std::time::Duration;

use anyhow::{Context, bail};
use config::{Paths, Settings};
use control::handoff::{Environment, HandoffContext, Job, State, Write};
use control::{Client, daemon};
use handoff::{Git, NAME};
use serde_json::json;
use store::handoffs::Jobs;

use crate::CLIENTS;
use crate::commands::section::Section;
use crate::terminal::say;

pub fn write(
    paths: &Paths,
    mut context: HandoffContext,
    session: Option<String>,
) -> anyhow::Result<()> {
    let client = daemon::ensure_running(paths, None)?;
    // The key and the host that a session started here would use, for one that has lost its own.
    let setup = CLIENTS.default.read_setup(&std::env::current_dir()?, &[])?;
    if setup.bypass_reason().is_none() {
        let Environment { secrets, base_url, .. } =
            CLIENTS.default.spec().environment(|name| setup.value(name));
        context.environment.secrets = secrets;
        context.environment.base_url = base_url.or(Some(format!("http://{}", client.address)));
    }
    let variable = |name: &str| std::env::var(name).ok();
    let specs = CLIENTS.iter().map(|client| client.spec());
    // The session may be any client's.
    context.environment.plain.extend(specs.clone().flat_map(|it| it.environment(variable).plain));
    let session = session.or(specs.clone().find_map(|spec| variable(spec.session_variable)));
    let mut job: Job = client.post("/handoffs", &Write { context, session })?;
    eprintln!("Writing the handoff of session {}…", job.label);
    while job.state.is_pending() && job.note.is_none() {
        std::thread::sleep(Duration::from_millis(100));
        job = client.get(&format!("/handoffs/{}", job.id)).context("lost track of the job")?;
    }
    if job.state != State::Written {
        bail!("no handoff was written ({job})");
    }
    Ok(say(format!("{NAME}: {job}"))?)
}

pub fn list(paths: &Paths, json: bool) -> anyhow::Result<()> {
    let jobs = recent(paths)?;
    if json {
        return Ok(say(serde_json::to_string_pretty(&jobs)?)?);
    }
    if jobs.is_empty() {
        say(format!("No handoffs yet. {}", advice(paths)?))?;
    }
    for job in jobs {
        let task = job.task.as_ref().map(|task| format!("{task}: ")).unwrap_or_default();
        say(format!("{}  {}\n    {task}{job}", control::local_time(job.updated), job.label))?;
    }
    Ok(())
}

/// Says what the sessions of a `pauseless run` that has ended still have coming.
pub fn announce(paths: &Paths, launch: &str) {
    let Ok(client) = Client::connect(paths) else { return };
    let jobs =
        client.with_timeout(MAX_EXIT_DELAY).get::<Vec<Job>>(&format!("/handoffs/left-by/{launch}"));
    let commits = Settings::load(paths).is_ok_and(|settings| settings.handoff.commit);
    for job in jobs.iter().flatten() {
        let path = job.repository.join(NAME);
        let commit = match job.branch.as_ref().filter(|_| commits) {
            Some(branch) => format!(", and will then be committed on {branch}"),
            None => String::new(),
        };
        let text = match (&job.note, job.state.is_pending()) {
            (None, true) => format!("a handoff is being written to {}{commit}", path.display()),
            (Some(_), true) => format!("a handoff is still to be written{commit} ({job})"),
            (_, false) => format!("this session's handoff: {job}"),
        };
        let more =
            if job.state.is_pending() { ". `pauseless handoff status` follows it" } else { "" };
        eprintln!("pauseless: {text}{more}.");
    }
}

/// What it takes to get a handoff in this folder.
fn advice(paths: &Paths) -> anyhow::Result<String> {
    let context = match super::context(paths, CLIENTS.default, &std::env::current_dir()?) {
        Ok(context) => context,
        Err(why) => return Ok(format!("None will be written, since {why}.")),
    };
    let git = Git::new(&context.repository, &context.environment.plain);
    Ok(match host::runtime()?.block_on(handoff::has_consent(&git))? {
        true => "They are on in this repository, and one is written when a session ends.".into(),
        false => "`pauseless handoff init` turns writing on for this repository.".into(),
    })
}

/// What `pauseless status` says of this feature.
pub fn status(paths: &Paths) -> Section {
    let jobs = match recent(paths) {
        Ok(jobs) => jobs,
        Err(error) => {
            return Section { problems: vec![format!("{error:#}")], ..Section::default() };
        }
    };
    let ended: Vec<_> =
        jobs.iter().filter(|job| !matches!(job.state, State::Open | State::Skipped)).collect();
    let line = |job: &&Job| ("Handoff", format!("{}: {job}", job.label));
    let overtaken = |job: &Job| {
        let mut later = ended.iter().filter(|it| it.id > job.id && it.repository == job.repository);
        later.any(|it| it.state == State::Written)
    };
    let failed = ended.iter().filter(|job| job.state == State::Failed && !overtaken(job));
    let problems = failed.map(|job| {
        format!(
            "a handoff {job}; in {}, `pauseless handoff write --session {}` tries again",
            job.repository.display(),
            job.label.short_id
        )
    });
    Section {
        lines: ended.first().map(line).into_iter().collect(),
        problems: problems.collect(),
        json: json!(jobs),
    }
}

/// Newest first.
fn recent(paths: &Paths) -> anyhow::Result<Vec<Job>> {
    if let Some(jobs) = Client::ask(paths, "/handoffs")? {
        return Ok(jobs);
    }
    let mut jobs = Job::recent(Jobs::read(paths)?);
    if !jobs.is_empty() {
        let labels = store::labels::read(paths).unwrap_or_default();
        jobs.iter_mut().for_each(|job| job.name_session(&labels));
    }
    Ok(jobs)
}

const MAX_EXIT_DELAY: Duration = Duration::from_secs(2);

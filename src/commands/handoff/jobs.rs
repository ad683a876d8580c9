//! Asking for a job, and telling how jobs stand.

use std::time::Duration;

use anyhow::{Context, bail};
use config::Paths;
use control::handoff::{Environment, HandoffContext, Job, State, Write};
use control::{Client, daemon};
use handoff::NAME;
use serde_json::json;
use store::handoffs::Jobs;

use crate::CLIENT;
use crate::commands::status::Section;
use crate::terminal::say;

pub fn write(
    paths: &Paths,
    mut context: HandoffContext,
    session: Option<String>,
) -> anyhow::Result<()> {
    let client = daemon::ensure_running(paths, None)?;
    // The key and the host that a session started here would use, for one that has lost its own.
    let setup = CLIENT.read_setup(&std::env::current_dir()?, &[])?;
    if setup.bypass_reason().is_none() {
        let Environment { secrets, base_url, .. } =
            CLIENT.spec().environment(|name| setup.value(name));
        context.environment.secrets = secrets;
        context.environment.base_url = base_url.or(Some(format!("http://{}", client.address)));
    }
    let session = session.or(std::env::var(CLIENT.spec().session_variable).ok());
    let mut job: Job = client.post("/handoffs", &Write { context, session })?;
    eprintln!("Writing the handoff of session {:.8}…", job.session);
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
        say("No handoffs yet. `pauseless handoff init` turns them on for a repository.")?;
    }
    for job in jobs {
        say(format!(
            "{}  {:.8}  {} ({})\n    {job}",
            control::local_time(job.updated),
            job.session,
            job.repository.display(),
            job.branch.as_deref().unwrap_or("detached HEAD"),
        ))?;
    }
    Ok(())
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
    let line = |job: &&Job| ("Handoff", format!("{}: {job}", job.repository.display()));
    let overtaken = |job: &Job| {
        let mut later = ended.iter().filter(|it| it.id > job.id && it.repository == job.repository);
        later.any(|it| it.state == State::Written)
    };
    let failed = ended.iter().filter(|job| job.state == State::Failed && !overtaken(job));
    let problems = failed.map(|job| {
        format!(
            "a handoff {job}; in {}, `pauseless handoff write --session {:.8}` tries again",
            job.repository.display(),
            job.session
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
    match Client::ask(paths, "/handoffs")? {
        Some(jobs) => Ok(jobs),
        None => Ok(Job::recent(Jobs::read(paths)?)),
    }
}

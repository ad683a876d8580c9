//! Whether a ChatGPT workspace has data residency. Codex then picks a regional host and adds a
//! header, and behind a base URL it does neither.
//!
//! Only the account service knows, so Codex is asked to ask it. A personal plan has no workspace.

use std::process::Command;
use std::time::Duration;

use config::{Paths, Settings, Upstream, files, routes};
use serde_json::{Value, json};

use super::login::Stored;
use super::provider::Provider;
use super::server::Server;
use super::setup::Setup;
use super::{PROGRAM, env, route};

pub const WOULD_BE_LOST: &str =
    "your ChatGPT workspace has data residency, which Codex would drop behind a base URL";

/// Whether the login's workspace has data residency. Fails if it may have and that cannot be found
/// out.
pub fn check(paths: &Paths, settings: &Settings, setup: &Setup) -> anyhow::Result<bool> {
    let provider = Provider::chosen(setup).filter(|provider| provider.uses_openai_login(setup));
    let Some(provider) = provider else { return Ok(false) };
    let has_key = setup.args.is_headless() && setup.variable(&[env::KEY]).is_some();
    // With a base URL of the user's own there is nothing left to lose, unless it has the backend's path.
    let own = route::own_base_url(paths, settings, setup, &provider).ok().flatten();
    if has_key || own.is_some_and(|url| !url.path().trim_end_matches('/').ends_with(BACKEND_PATH)) {
        return Ok(false);
    }
    let store = setup.setting("/cli_auth_credentials_store").and_then(Value::as_str);
    if setup.variable(&[env::TOKEN]).is_some() || matches!(store, Some("keyring" | "auto")) {
        return ask(setup);
    }
    let stored = Stored::read(&setup.home).filter(is_workspace);
    let Some(account) = stored.as_ref().and_then(Stored::account) else { return Ok(false) };
    let path = paths.routes().join(format!("{}.residency", routes::name(account.as_bytes())));
    let age = path.metadata().and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok());
    let known = fs_err::read_to_string(&path).ok().and_then(|text| text.parse().ok());
    if let Some(known) = known.filter(|_| age.is_some_and(|age| age < MAX_ANSWER_AGE)) {
        return Ok(known);
    }
    // An old answer is better than none.
    let answer = match (ask(setup), known) {
        (Err(_), Some(known)) => return Ok(known),
        (answer, _) => answer?,
    };
    _ = files::write_private(&path, answer.to_string().as_bytes());
    Ok(answer)
}

pub fn is_workspace_login(setup: &Setup) -> bool {
    Stored::read(&setup.home).is_some_and(|stored| is_workspace(&stored))
}

/// Explains an error of [`check`] to the user.
pub fn unknown(error: &anyhow::Error) -> String {
    format!(
        "Codex cannot say whether your ChatGPT workspace has data residency, which a base URL \
         would lose ({error:#})"
    )
}

fn is_workspace(login: &Stored) -> bool {
    login.plan().is_some_and(|plan| !PERSONAL_PLANS.contains(&&*plan))
}

fn ask(setup: &Setup) -> anyhow::Result<bool> {
    let mut command = Command::new(PROGRAM);
    // The server takes no profile, so it is given what the session would sign in by.
    command.args(setup.sign_in_options()?).arg("app-server").current_dir(&setup.folder);
    let account = Server::start(&mut command, MAX_WAIT)?.call("account/read", json!({}))?;
    let routing = &account["workspaceRouting"];
    let usual = Upstream::default().chatgpt_url.origin().ascii_serialization();
    let is_usual = routing["accountRoutingOverride"] == "NO_CONSTRAINT"
        && routing["backendOrigin"].as_str().map(|it| it.trim_end_matches('/')) == Some(&usual);
    Ok(!routing.is_null() && !is_usual)
}

const BACKEND_PATH: &str = "/backend-api/codex";
const PERSONAL_PLANS: [&str; 6] = ["free", "go", "plus", "pro", "prolite", "promax"];
const MAX_ANSWER_AGE: Duration = Duration::from_hours(24);
const MAX_WAIT: Duration = Duration::from_secs(10);

//! What a handoff needs of a session's environment. The gateway's own is some other session's.

use std::collections::BTreeMap;
use std::fmt;

use config::env;
use serde::{Deserialize, Serialize};

pub type Variables = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Environment {
    /// What the client and `git` run with. These are stored with the job.
    pub plain: Variables,
    pub secrets: Secrets,
    /// Where the session sends its secrets.
    pub base_url: Option<String>,
}

/// The variables that sign a client in. They are never stored or logged.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Secrets(pub Variables);

impl Environment {
    /// `own` are the client's variables to keep, `secrets` sign it in, and `base_url` names its
    /// upstream.
    pub fn read<'a>(
        own: impl Iterator<Item = &'a str>,
        secrets: &[&str],
        base_url: Option<&str>,
        var: impl Fn(&str) -> Option<String>,
    ) -> Self {
        let var = |name: &str| var(name).filter(|value| !value.is_empty());
        let pair = |name: &str| Some((name.to_owned(), var(name)?));
        Self {
            plain: PLAIN.into_iter().chain(own).filter_map(pair).collect(),
            secrets: Secrets(secrets.iter().copied().filter_map(pair).collect()),
            base_url: base_url.and_then(var),
        }
    }
}

impl Secrets {
    pub fn has_credential(&self) -> bool {
        env::CREDENTIALS.iter().any(|name| self.0.contains_key(*name))
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

const PLAIN: [&str; 18] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "LC_ALL",
    "TZ",
    "XDG_CONFIG_HOME",
    "XDG_RUNTIME_DIR",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "GNUPGHOME",
    "SSH_AUTH_SOCK",
];

//! Calling the gateway. It blocks and needs no runtime, since a hook has only milliseconds.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use config::Paths;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{API, Answer, discovery};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the gateway is not running: `pauseless run` or `pauseless serve` starts it")]
    NotRunning,
    #[error("{}", unreachable(.0))]
    Unreachable(ureq::Error),
    /// The gateway's own words.
    #[error("{0}")]
    Refused(String),
    #[error("the gateway did not start: {0}")]
    DidNotStart(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The library's error is not made a `source`, since that would be printed after our own words.
impl From<ureq::Error> for Error {
    fn from(error: ureq::Error) -> Self {
        Self::Unreachable(error)
    }
}

fn unreachable(error: &ureq::Error) -> String {
    let problem = match error {
        ureq::Error::Timeout(_) => "did not answer in time".into(),
        ureq::Error::Json(_) => "gave an answer that this version cannot read".into(),
        ureq::Error::Io(error) => format!("does not answer ({})", error.kind()),
        _ => "does not answer".to_owned(),
    };
    format!("the gateway {problem}: try again, or end it with `pauseless stop`")
}

pub struct Client {
    pub address: SocketAddr,
    token: String,
    timeout: Duration,
}

impl Client {
    /// Finds the gateway by the lock that it holds, so whatever else has taken its port, or its
    /// process id, is never mistaken for it.
    pub fn connect(paths: &Paths) -> Result<Self, Error> {
        let address = discovery::running_at(paths).ok_or(Error::NotRunning)?;
        let token = fs_err::read_to_string(paths.token())?.trim().to_owned();
        Ok(Self { address, token, timeout: Duration::from_secs(120) })
    }

    /// `None` if no gateway is running. One that is takes up changed settings before it answers.
    pub fn ask<T: DeserializeOwned>(paths: &Paths, path: &str) -> Result<Option<T>, Error> {
        discovery::find(paths);
        match Self::connect(paths) {
            Err(Error::NotRunning) => Ok(None),
            client => client?.get(path).map(Some),
        }
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.call("GET", path, Vec::new())
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, Error> {
        self.call("POST", path, serde_json::to_vec(body).map_err(io::Error::from)?)
    }

    fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        path: &str,
        body: Vec<u8>,
    ) -> Result<T, Error> {
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(Some(self.timeout));
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("http://{}{API}{path}", self.address))
            .header("authorization", format!("Bearer {}", self.token))
            .header("content-type", "application/json")
            .body(body)
            .map_err(ureq::Error::from)?;
        let mut response = config.build().new_agent().run(request)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response.body_mut().read_json()?);
        }
        let answer = response.body_mut().read_json::<Answer>();
        Err(Error::Refused(answer.map_or(format!("the gateway answered {status}"), |it| it.text)))
    }
}

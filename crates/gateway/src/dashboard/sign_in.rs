//! Signing a browser in. A caller with the control API's token gets a link, and the browser
//! exchanges the link, once, for a key.
//!
//! The key is not a cookie, since a browser would send that to every port of this host. The gateway
//! keeps keys in memory only, so a key is useless to whatever takes the port after it.

use std::collections::HashMap;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Request, State};
use blake3::Hash;
use control::daemon::new_secret;
use control::{Answer, SignIn};
use http::{HeaderMap, Method};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Dashboard, Shared};
use crate::bearer::bearer;
use crate::refusal::Refusal;

/// Secrets are kept as their hashes, so that looking one up gives nothing away by its timing.
#[derive(Default)]
pub struct Browsers {
    /// The codes of links that have not been used, each with the time at which it expires.
    codes: Mutex<HashMap<Hash, (Timestamp, SignIn)>>,
    keys: Mutex<HashMap<Hash, SignIn>>,
}

impl Browsers {
    /// The settings of the terminal in which the user asked for this browser's link.
    pub fn sign_in_of(&self, headers: &HeaderMap) -> Option<SignIn> {
        self.keys.lock().get(&bearer(headers)?).cloned()
    }
}

impl Dashboard {
    /// Whether the request is from a browser that has signed in, and asks only what the page does.
    pub fn admits(&self, request: &Request) -> bool {
        let signed_in = self.browsers.sign_in_of(request.headers()).is_some();
        let path = request.uri().path().trim_start_matches(control::API);
        signed_in
            && (request.method() == Method::GET
                || ACTIONS.contains(&path)
                || (OUTWARD_ACTIONS.contains(&path) && !self.core.paths.demo_mark().exists()))
    }
}

/// Makes a sign-in link. The request's body may be empty.
pub async fn link(State(dashboard): Shared, body: Bytes) -> Result<Json<Answer>, Refusal> {
    let sign_in = serde_json::from_slice(&body).unwrap_or_default();
    let (code, now) = (new_secret()?, dashboard.core.now());
    let mut codes = dashboard.browsers.codes.lock();
    codes.retain(|_, (expires, _)| *expires > now);
    codes.insert(blake3::hash(code.as_bytes()), (now + LINK_TIME, sign_in));
    // The code goes in the URL's fragment, which is never sent to a server and so is in no log.
    Ok(Json(Answer { text: format!("http://{}/#code={code}", dashboard.core.address) }))
}

#[derive(Deserialize)]
pub struct Code {
    code: String,
}

pub async fn sign_in(
    State(dashboard): Shared,
    Json(Code { code }): Json<Code>,
) -> Result<Json<Value>, Refusal> {
    let found = dashboard.browsers.codes.lock().remove(&blake3::hash(code.as_bytes()));
    let (_, sign_in) = found
        .filter(|(expires, _)| *expires > dashboard.core.now())
        .ok_or("this link has been used or has expired")?;
    let key = new_secret()?;
    dashboard.browsers.keys.lock().insert(blake3::hash(key.as_bytes()), sign_in);
    Ok(Json(json!({ "key": key })))
}

pub async fn sign_out(State(dashboard): Shared, headers: HeaderMap) -> Json<Answer> {
    if let Some(key) = bearer(&headers) {
        dashboard.browsers.keys.lock().remove(&key);
    }
    Json(Answer { text: "Signed out.".into() })
}

const LINK_TIME: Duration = Duration::from_secs(300);
const ACTIONS: &[&str] =
    &["/command", "/forget", "/settings", "/sign-out", "/overflow/mode", "/overflow/test"];
/// A demo refuses these routes, since they change things outside the gateway's own folder.
const OUTWARD_ACTIONS: &[&str] = &[
    "/estimate",
    "/usage",
    "/machine/awake/on",
    "/machine/awake/off",
    "/machine/hotspot/set",
    "/machine/hotspot/off",
    "/machine/hotspot/test",
];

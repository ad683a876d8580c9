//! ChatGPT's routing cookies, which keep an account's requests near their prompt cache.
//!
//! Codex sends these cookies only to ChatGPT's own hosts and never to the gateway, so the gateway
//! keeps them for it. They stay in memory, and each [`Route`](super::Route) has its own.

use std::collections::VecDeque;
use std::sync::Arc;

use cookie_store::{CookieStore, RawCookie};
use http::header::{AUTHORIZATION, COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use url::Url;

/// The jars of one upstream, the most recently used last.
#[derive(Default)]
pub struct Jars(Mutex<VecDeque<(blake3::Hash, Jar)>>);

impl Jars {
    /// The cookie jar of the request's ChatGPT login. `None` for any other credential.
    pub fn of(&self, request: &HeaderMap) -> Option<Jar> {
        // The members of a workspace share its id, so the token is part of the key.
        let [account, token] = [request.get(ACCOUNT_ID)?, request.get(AUTHORIZATION)?];
        let key = blake3::hash(&[account.as_bytes(), token.as_bytes()].join(&b'\n'));
        let mut jars = self.0.lock();
        let known = jars.iter().position(|(other, _)| *other == key).and_then(|at| jars.remove(at));
        let jar = known.map_or_else(Jar::default, |(_, jar)| jar);
        if jars.len() == MAX_JARS {
            jars.pop_front();
        }
        jars.push_back((key, jar.clone()));
        Some(jar)
    }
}

#[derive(Clone, Default)]
pub struct Jar(Arc<Mutex<CookieStore>>);

impl Jar {
    /// Adds the jar's cookies, unless the request has its own, which shows that the client keeps
    /// them.
    pub fn add_to(&self, url: &Url, request: &mut HeaderMap) {
        let store = self.0.lock();
        let pairs = store.get_request_values(url).map(|(name, value)| format!("{name}={value}"));
        if let Ok(mut value) = HeaderValue::try_from(pairs.collect::<Vec<_>>().join("; "))
            && !value.is_empty()
        {
            value.set_sensitive(true);
            request.entry(COOKIE).or_insert(value);
        }
    }

    pub fn take_from(&self, url: &Url, response: &HeaderMap) {
        let lines = response.get_all(SET_COOKIE).iter().filter(|it| it.len() <= MAX_COOKIE_BYTES);
        let cookies = lines.filter_map(|line| RawCookie::parse(line.to_str().ok()?).ok());
        let cookies =
            cookies.filter(|it| PREFIXES.iter().any(|start| it.name().starts_with(start)));
        let mut store = self.0.lock();
        store.store_response_cookies(cookies.map(RawCookie::into_owned), url);
        // The store never drops an expired cookie, so it is emptied when it is full. The upstream
        // sets the cookies that it needs again.
        if store.iter_any().count() > MAX_COOKIES {
            store.clear();
        }
    }
}

const ACCOUNT_ID: &str = "chatgpt-account-id";
/// The cookie names of OpenAI's load balancer and of Cloudflare. A login's cookie is never kept.
const PREFIXES: [&str; 4] = ["__oailb", "__cf", "_cf", "cf_"];
const MAX_JARS: usize = 16;
const MAX_COOKIES: usize = 32;
const MAX_COOKIE_BYTES: usize = 8_192;

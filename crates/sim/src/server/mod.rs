//! The simulator as a test holds it.

mod deliver;
pub(crate) mod events;
mod receive;

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use axum::Router;
use axum::serve::ListenerExt;
use tokio::sync::oneshot;

use crate::api::Api;
use crate::{Aim, Clock, Config, Fault, Record, Reply, Request, Script};

/// The API, on a loopback port. It runs on a thread of its own, so plain and async tests can both
/// use it, and stops when it is dropped.
pub struct Sim {
    api: Arc<Api>,
    address: SocketAddr,
    _stop: oneshot::Sender<()>,
}

impl Sim {
    /// Listens on a free port.
    pub fn start(config: Config) -> io::Result<Self> {
        Self::serve(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, config)
    }

    pub fn serve(listener: TcpListener, config: Config) -> io::Result<Self> {
        let (_stop, stopped) = oneshot::channel();
        let sim = Self { api: Arc::default(), address: listener.local_addr()?, _stop };
        sim.configure(|default| *default = config);
        listener.set_nonblocking(true)?;
        let router = sim.router();
        std::thread::Builder::new().name("sim".into()).spawn(move || -> io::Result<()> {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener)?;
                let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
                tokio::select! {
                    result = axum::serve(listener, router) => result,
                    _ = stopped => Ok(()),
                }
            })
        })?;
        Ok(sim)
    }

    /// The base URL, with no slash at the end.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The base URL for Codex's requests on an API key.
    pub fn openai_url(&self) -> String {
        format!("{}/v1", self.url())
    }

    /// The same on a ChatGPT login.
    pub fn chatgpt_url(&self) -> String {
        format!("{}/backend-api/codex", self.url())
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The same API, to serve behind TLS or to merge with routes of the test's own.
    pub fn router(&self) -> Router {
        Router::new().fallback(receive::handle).with_state(self.api.clone())
    }

    pub fn clock(&self) -> &Clock {
        &self.api.clock
    }

    /// Applies from the next request on.
    pub fn configure(&self, change: impl FnOnce(&mut Config)) {
        change(&mut self.api.config.write());
    }

    /// Has the model follow `script` on any typed prompt that contains `trigger`. Where several
    /// match, the last one given wins. Other prompts get a short answer.
    pub fn on(&self, trigger: &str, script: Script) {
        Arc::make_mut(&mut self.api.model.write()).scripts.push((trigger.into(), script));
    }

    /// Asks `model` first about every valid request. Where it returns `None`, the built-in model
    /// replies. For a signed summary, the reply's text becomes the block.
    pub fn set_model(&self, model: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) {
        Arc::make_mut(&mut self.api.model.write()).custom = Some(Arc::new(model));
    }

    /// Strikes the next request that `aim` hits.
    pub fn inject(&self, aim: Aim, fault: Fault) {
        self.inject_times(aim, fault, 1);
    }

    /// With `usize::MAX`, until [`clear_faults`](Self::clear_faults).
    pub fn inject_times(&self, aim: Aim, fault: Fault, times: usize) {
        self.api.faults.lock().push(aim, fault, times);
    }

    pub fn clear_faults(&self) {
        *self.api.faults.lock() = Default::default();
    }

    /// No summary, the client's included, is finished until it is released. Nor is the reply to a
    /// request that a lenient server has ignored, which counts as a summary under way.
    pub fn hold_summaries(&self) {
        self.api.summaries_held.send_replace(true);
    }

    pub fn release_summaries(&self) {
        self.api.summaries_held.send_replace(false);
    }

    pub fn summaries_under_way(&self) -> usize {
        *self.api.summaries_under_way.borrow()
    }

    /// Every request so far. One is recorded before its reply begins.
    pub fn records(&self) -> Vec<Arc<Record>> {
        self.api.records.borrow().clone()
    }

    /// Those after the first `count`.
    pub fn records_from(&self, count: usize) -> Vec<Arc<Record>> {
        self.api.records.borrow()[count..].to_vec()
    }

    pub fn records_where(&self, test: impl Fn(&Record) -> bool) -> Vec<Arc<Record>> {
        self.api.records.borrow().iter().filter(|record| test(record)).cloned().collect()
    }

    /// The request whose reply had this `request-id`.
    pub fn record(&self, id: &str) -> Option<Arc<Record>> {
        self.api.records.borrow().iter().rfind(|record| record.id == id).cloned()
    }

    /// The requests that broke a rule. Injected faults and the client's own error are left out.
    pub fn violations(&self) -> Vec<Arc<Record>> {
        self.records_where(|record| {
            record.error.is_some() && record.fault.is_none() && !record.clients_own_error
        })
    }

    /// Waits until `count` requests, earlier ones included, pass `test`, and returns them.
    pub async fn wait_for(&self, count: usize, test: impl Fn(&Record) -> bool) -> Vec<Arc<Record>> {
        let enough =
            |records: &Vec<Arc<Record>>| records.iter().filter(|r| test(r)).count() >= count;
        // The sender lives in `api`, so the wait cannot fail.
        let _ = self.api.records.subscribe().wait_for(enough).await;
        self.records_where(test)
    }

    /// The whole bill, in dollars.
    pub fn dollars(&self) -> f64 {
        self.api.records.borrow().iter().map(|record| record.dollars).sum()
    }
}

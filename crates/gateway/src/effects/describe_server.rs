//! Asking a server that is not the vendor's for its model's window.

use std::sync::Arc;
use std::time::Duration;

use conversation::{BYTES_PER_TOKEN, Class};
use engine::history::HistoryIndex;
use engine::server::Description;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, Method};
use serde_json::Value;

use crate::net::Route;
use crate::state::{ClientRequest, Conversation, Core};

/// Asks the request's server for its description, if that is due. The request does not wait for it.
pub fn start(core: &Arc<Core>, conversation: &Conversation, request: &Arc<ClientRequest>) {
    // A subscription is served by its vendor, whatever relays it.
    let is_wanted = matches!(request.info.class, Class::Step { .. })
        && (request.diversion.is_some() || !request.info.login)
        && !request.terms.is_vendor
        && request.history.full_weight() >= MIN_TOKENS * BYTES_PER_TOKEN;
    let served = request.served_model();
    if !is_wanted
        || !core.accounts.quirks().servers.is_query_due(served, core.now())
        || conversation.inspect_machine(core, |_, cx| cx.is_off())
    {
        return;
    }
    core.accounts.quirks().servers.handle_query(served, core.now());
    let (shared, request) = (core.clone(), request.clone());
    core.background.spawn(async move {
        if let Ok(Some(description)) = tokio::time::timeout(TIME_LIMIT, describe(&request)).await {
            shared.accounts.quirks().servers.handle_description(served, description);
        }
    });
}

/// What the server says of the request's model. `None` if the server is down or busy.
async fn describe(request: &ClientRequest) -> Option<Description> {
    let server = match &request.diversion {
        None => Server::of(request),
        // A secondary gets none of the client's headers.
        Some(secondary) => match secondary.local_route().await {
            Some(route) => Server { route, directory: "", query: "", headers: HeaderMap::new() },
            None => return Some(Description::default()),
        },
    };
    let list = server.get("models").await?;
    let mut description = read_list(&list, &request.history.model());
    // A list has a model's usual window, and not the long one that a request can ask for.
    if request.info.long_context && !description.is_local {
        return Some(Description::default());
    }
    let base = server.route.upstream.url.path().trim_end_matches('/').to_owned() + server.directory;
    if (description.is_local || description.window.is_none())
        && base.ends_with("/v1")
        && let Some(window) =
            window_at(&server.get("../props").await?, "/default_generation_settings/n_ctx")
    {
        description = Description { window: Some(window), is_local: true };
    }
    Some(description)
}

/// Finds the model in a server's list. llama.cpp serves its one model under any name.
fn read_list(list: &Value, model: &str) -> Description {
    let entries = list["data"].as_array().map_or(&[][..], Vec::as_slice);
    let is_local = |entry: &Value| entry["owned_by"] == "llamacpp";
    let entry = match entries {
        [only] if is_local(only) => Some(only),
        _ => entries.iter().find(|entry| entry["id"] == model),
    };
    entry.map_or_else(Description::default, |entry| Description {
        window: WINDOW_FIELDS.iter().find_map(|pointer| window_at(entry, pointer)),
        is_local: is_local(entry),
    })
}

fn window_at(json: &Value, pointer: &str) -> Option<u64> {
    json.pointer(pointer)?.as_u64().filter(|tokens| (MIN_TOKENS..100_000_000).contains(tokens))
}

/// Where a server's API is, and what it wants with a request.
struct Server<'a> {
    route: Arc<Route>,
    /// The API's path below the route's URL.
    directory: &'a str,
    /// The query string with its question mark, or an empty string.
    query: &'a str,
    headers: HeaderMap,
}

impl<'a> Server<'a> {
    /// The request's own upstream, with the request's credential and query.
    fn of(request: &'a ClientRequest) -> Self {
        let mut headers = request.headers.clone();
        for name in [ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE] {
            headers.remove(name);
        }
        let (path, query) =
            request.path.split_at(request.path.find('?').unwrap_or(request.path.len()));
        let directory = path.rsplit_once('/').map_or("", |(directory, _)| directory);
        Self { route: request.route.clone(), directory, query, headers }
    }

    /// Gets a JSON document. Returns `None` if the server is down or busy, and null for any other
    /// answer that is not JSON.
    async fn get(&self, name: &str) -> Option<Value> {
        let path = format!("{}/{name}{}", self.directory, self.query);
        let response =
            self.route.send(Method::GET, &path, self.headers.clone(), None).await.ok()?;
        let is_busy = matches!(response.status().as_u16(), 429 | 502..);
        let body = (!is_busy).then(|| response.into_body())?;
        let body = axum::body::to_bytes(body, MAX_BODY_BYTES).await.ok()?;
        host::blocking(move || Some(serde_json::from_slice(&body).unwrap_or_default())).await
    }
}

/// The names that llama.cpp, vLLM, LiteLLM and OpenRouter give a window.
const WINDOW_FIELDS: [&str; 4] =
    ["/meta/n_ctx", "/max_model_len", "/max_input_tokens", "/context_length"];
/// No model has a smaller window, so a smaller conversation need not know its window.
const MIN_TOKENS: u64 = 2_000;
const TIME_LIMIT: Duration = Duration::from_secs(5);
const MAX_BODY_BYTES: usize = 8 << 20;

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_requests_own_model_gives_its_window() {
        let list = json!({ "data": [
            { "id": "small", "max_model_len": 8192 },
            { "id": "large", "max_input_tokens": 131072, "context_length": 200000 },
            { "id": "odd", "context_length": 0 },
        ] });
        let windows = ["small", "large", "odd", "other"].map(|id| read_list(&list, id).window);
        assert_eq!(windows, [Some(8_192), Some(131_072), None, None]);
        assert_eq!(read_list(&json!("<html>"), "small"), Description::default());
    }
}

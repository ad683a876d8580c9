//! The endpoints at which a self-hosted server describes itself.

use serde_json::{Value, json};

use crate::catalog::{GPT_MODELS, MODELS};
use crate::config::{Config, DEFAULT_WINDOW};

/// The answer to a GET of `path`, if the server tells its window there. It needs no credential.
pub(crate) fn answer(path: &str, config: &Config) -> Option<Value> {
    let window = config.window.unwrap_or(DEFAULT_WINDOW);
    if !config.personality.tells_window {
        None
    } else if path.ends_with("/props") {
        Some(json!({"default_generation_settings": {"n_ctx": window}, "total_slots": 1}))
    } else if path.ends_with("/v1/models") {
        // llama.cpp lists the one model that it has loaded, and serves it under any name.
        let (ids, owner) = match config.personality.is_llama_cpp {
            true => (vec!["local"], "llamacpp"),
            false => (MODELS.iter().chain(&GPT_MODELS).map(|spec| spec.id).collect(), "sim"),
        };
        let meta = json!({"n_ctx": window, "n_ctx_train": window * 4});
        let entry = |id| json!({"id": id, "object": "model", "owned_by": owner, "meta": meta});
        Some(json!({"object": "list", "data": Value::from_iter(ids.into_iter().map(entry))}))
    } else {
        None
    }
}

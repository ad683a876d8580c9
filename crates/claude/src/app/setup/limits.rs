//! The settings, options and variables that move the point at which Claude Code compacts.
//!
//! Hooks read them at each call, since `/autocompact` changes a settings file in mid-session.

use std::ffi::OsString;
use std::path::Path;

use client::user_hooks::matches;
use config::models::{is_listed, plain_name};
use config::units::Tokens;
use engine::cost::{ClientLimits, WindowShare};
use serde_json::{Map, Value, json};

use super::hooks::is_ours;
use super::{Setup, read_layers, take_option};
use crate::app::env;

/// Tells our hooks the options that bear on the limit, as a JSON array of arguments.
const OPTIONS: &str = "PAUSELESS_LIMIT_OPTIONS";

/// The limits of the client that runs this hook in `folder`. `var` reads the hook's environment.
pub fn of_running_client(
    folder: &Path,
    pid: Option<u32>,
    var: impl Fn(&str) -> Option<String>,
) -> ClientLimits {
    let args: Vec<String> =
        var(OPTIONS).and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
    let args: Vec<OsString> = args.into_iter().map(OsString::from).collect();
    let given =
        take_option(&args, "--settings").1.and_then(|json| serde_json::from_str(&json).ok());
    let layers = read_layers(folder, &args, given.unwrap_or_default());
    let mut layers: Vec<_> = layers.into_iter().map(|(_, layer)| layer).collect();
    // The client takes this variable only from its own start, and hides it from its hooks.
    let client = pid.and_then(host::process::find);
    layers.extend(client.and_then(|client| account_layer(client.variable(ACCOUNT_WINDOWS)?)));
    resolve(&layers, take_option(&args, FLAG).1.as_deref(), var)
}

/// The context at which `limits` make the client compact, with a model of this id and window. The
/// settings name a model by its id, with or without `[1m]`, or by its family.
pub fn cap(limits: &ClientLimits, model: &str, window: u64, reserve: u64) -> Option<u64> {
    let plain = |id: &str| plain_name(&id.to_lowercase().replace("[1m]", ""));
    let name = plain(model);
    let own = limits.model_windows.iter().find(|(key, _)| {
        let key = plain(key);
        key == name || name.split('-').nth(1) == Some(&key)
    });
    // The client knows no other vendor's models.
    let is_known = name.starts_with("claude-") && is_listed(&name);
    limits.cap(own.map(|(_, window)| *window), is_known, window, reserve)
}

/// Whether the client that runs this hook sends a context of any size after a blocked compaction.
pub fn sends_when_blocked(var: impl Fn(&str) -> Option<String>) -> bool {
    var(BLOCKING_LIMIT).is_some_and(|limit| limit.trim().parse() == Ok(NO_BLOCKING_LIMIT))
}

impl Setup {
    /// The variables that the client and our hooks need for its limit.
    pub fn limit_variables(&self) -> impl Iterator<Item = (&'static str, String)> {
        let has_hook = !self.hooks("PreCompact", "auto").is_empty();
        let own_hook = has_hook.then(|| (env::USER_COMPACTION_HOOK, "1".to_owned()));
        self.limit_options().into_iter().chain(self.blocking_limit()).chain(own_hook)
    }

    /// Without this variable, a client whose compaction is blocked refuses to send more than 10k
    /// past its limit.
    fn blocking_limit(&self) -> Option<(&'static str, String)> {
        let ours = NO_BLOCKING_LIMIT.to_string();
        let is_free = self.value(BLOCKING_LIMIT).is_none_or(|value| value == ours);
        (is_free && self.hooks_stopper().is_none()).then_some((BLOCKING_LIMIT, ours))
    }

    /// Passes this command line's options on to the hooks.
    fn limit_options(&self) -> Option<(&'static str, String)> {
        // The rest of `--settings` may hold a key.
        let mut settings = self.given.clone();
        settings.retain(|name, _| name == WINDOW || name == MODEL_SETTINGS);
        let settings = (!settings.is_empty()).then(|| Value::Object(settings).to_string());
        let options = [FLAG, "--setting-sources"]
            .map(|name| (name, take_option(&self.args, name).1))
            .into_iter()
            .chain([("--settings", settings)]);
        let args: Vec<_> =
            options.filter_map(|(name, value)| Some(format!("{name}={}", value?))).collect();
        // A session around this process may have left its own options.
        (!args.is_empty() || self.variable(OPTIONS).is_some())
            .then(|| (OPTIONS, json!(args).to_string()))
    }
}

/// `layers` are the settings files, the strongest first. `flag` is the value of `--autocompact`.
fn resolve(
    layers: &[Value],
    flag: Option<&str>,
    var: impl Fn(&str) -> Option<String>,
) -> ClientLimits {
    let count = |name| var(name)?.trim().parse::<u64>().ok().filter(|count| *count > 0);
    let percent = var(PERCENT).and_then(|text| text.trim().parse::<f64>().ok());
    let mut limits = ClientLimits {
        max_window: var(NO_LONG_WINDOW).is_some_and(|it| env::is_true(&it)).then_some(SHORT_WINDOW),
        unlisted_window: count(UNLISTED_WINDOW),
        share: percent
            .filter(|percent| *percent > 0.0 && *percent <= 100.0)
            .map(|percent| WindowShare { fraction: percent / 100.0, less_tokens: OUTPUT_RESERVE }),
        // A hook of the user's would run at each step for which the compaction is put off.
        can_defer: sends_when_blocked(&var)
            && !var(env::USER_COMPACTION_HOOK).is_some_and(|it| env::is_true(&it))
            && !layers.iter().any(has_own_hook),
        ..ClientLimits::default()
    };
    let from_variable = var(WINDOW_VARIABLE).and_then(|text| text.trim().parse::<Tokens>().ok());
    limits.window = (from_variable.filter(|tokens| tokens.0 > 0))
        .map(|tokens| tokens.0.max(MIN_WINDOW))
        .or_else(|| flag_window(flag?));
    for layer in layers {
        if limits.window.is_some() {
            break;
        }
        let mut models: Vec<_> = layer[MODEL_SETTINGS].as_object().into_iter().flatten().collect();
        // A model's id outranks the name of its family.
        models.sort_by_key(|(model, _)| !model.contains('-'));
        limits.model_windows.extend(models.into_iter().filter_map(|(model, settings)| {
            Some((model.clone(), setting_window(&settings[WINDOW])?))
        }));
        limits.window = setting_window(&layer[WINDOW]);
    }
    limits
}

/// The windows that are saved in the user's account, as the weakest layer of settings. `text` is a
/// list such as `[{"model": "opus", "tokens": 300000}]`, where a model's first valid entry counts.
fn account_layer(text: &str) -> Option<Value> {
    let mut models = Map::new();
    for entry in serde_json::from_str::<Vec<Value>>(text).ok()? {
        let tokens = entry["tokens"].as_u64().filter(|tokens| *tokens >= MIN_WINDOW);
        if let Some((model, tokens)) = entry["model"].as_str().zip(tokens) {
            models.entry(model).or_insert(json!({ WINDOW: tokens }));
        }
    }
    Some(json!({ MODEL_SETTINGS: models }))
}

/// Whether a settings file has a hook of the user's for the client's automatic compaction.
fn has_own_hook(layer: &Value) -> bool {
    let groups = layer["hooks"]["PreCompact"].as_array().into_iter().flatten();
    let groups =
        groups.filter(|group| matches(group["matcher"].as_str().unwrap_or_default(), "auto"));
    let mut handlers = groups.filter_map(|group| group["hooks"].as_array()).flatten();
    handlers.any(|handler| !is_ours(handler["command"].as_str().unwrap_or_default()))
}

/// A number up to 1,000 counts thousands.
fn flag_window(text: &str) -> Option<u64> {
    if text.eq_ignore_ascii_case("auto") {
        return Some(MAX_WINDOW);
    }
    let Tokens(count) = text.trim().parse().ok()?;
    Some(if count <= 1_000 { count * 1_000 } else { count }.max(MIN_WINDOW))
}

/// The client ignores a setting that is too small, or that is any other string.
fn setting_window(value: &Value) -> Option<u64> {
    if value == "auto" {
        return Some(MAX_WINDOW);
    }
    value.as_u64().filter(|window| *window >= MIN_WINDOW)
}

const FLAG: &str = "--autocompact";
const WINDOW: &str = "autoCompactWindow";
const MODEL_SETTINGS: &str = "modelSettings";
const WINDOW_VARIABLE: &str = "CLAUDE_CODE_AUTO_COMPACT_WINDOW";
const ACCOUNT_WINDOWS: &str = "CLAUDE_CODE_ACCOUNT_AUTO_COMPACT_WINDOWS";
const PERCENT: &str = "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE";
const NO_LONG_WINDOW: &str = "CLAUDE_CODE_DISABLE_1M_CONTEXT";
const UNLISTED_WINDOW: &str = "CLAUDE_CODE_MAX_CONTEXT_TOKENS";
pub const BLOCKING_LIMIT: &str = "CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE";
/// In tokens.
const MIN_WINDOW: u64 = 100_000;
const SHORT_WINDOW: u64 = 200_000;
const MAX_WINDOW: u64 = 1_000_000;
const OUTPUT_RESERVE: u64 = 20_000;
pub const NO_BLOCKING_LIMIT: u64 = 100_000_000;

#[cfg(test)]
mod tests {
    use super::*;

    /// The thousands of tokens at which the client compacts.
    fn limit(model: &str, layers: &[Value], flag: Option<&str>, variables: &[(&str, &str)]) -> u64 {
        let var = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
        cap(&resolve(layers, flag, var), model, 1_000_000, 33_000).unwrap_or(967_000) / 1_000
    }

    /// Claude Code 2.1.358 compacted within 1k of each of these.
    #[test]
    fn variables_move_the_limit_as_in_the_client() {
        for (model, variables, expected) in [
            (OPUS, &[][..], 967),
            (OPUS, &[(NO_LONG_WINDOW, "1")], 167),
            (OPUS, &[(PERCENT, "15")], 147),
            (OPUS, &[(WINDOW_VARIABLE, "200k")], 167),
            (OPUS, &[(WINDOW_VARIABLE, "0.15M")], 117),
            (OPUS, &[(WINDOW_VARIABLE, "150")], 67),
            (OPUS, &[(WINDOW_VARIABLE, "200000"), (PERCENT, "50")], 90),
            (OPUS, &[(UNLISTED_WINDOW, "150000")], 967),
            ("claude-opus-5-9", &[(UNLISTED_WINDOW, "150000")], 117),
        ] {
            assert_eq!(limit(model, &[], None, variables), expected, "{variables:?}");
        }
    }

    #[test]
    fn the_strongest_source_of_a_window_counts() {
        let of_model = |key: &str, window: Value| json!({ WINDOW: 100_000, MODEL_SETTINGS: { key: { WINDOW: window } } });
        for (layers, expected) in [
            (vec![of_model(OPUS, json!(120_000))], 87),
            (vec![of_model("opus", json!(120_000))], 87),
            (vec![of_model("claude-sonnet-5-6", json!(120_000))], 67),
            (vec![of_model(OPUS, json!("auto"))], 967),
            (vec![json!({ WINDOW: 300_000 }), of_model(OPUS, json!(120_000))], 267),
            (vec![json!({ WINDOW: 50_000 }), json!({ WINDOW: "120k" }), Value::Null], 967),
        ] {
            assert_eq!(limit("claude-opus-5-6[1m]", &layers, None, &[]), expected, "{layers:?}");
        }
        let layers = [of_model(OPUS, json!(120_000))];
        assert_eq!(limit(OPUS, &layers, Some("150"), &[]), 117);
        assert_eq!(limit(OPUS, &layers, Some("auto"), &[]), 967);
        assert_eq!(limit(OPUS, &layers, Some("150"), &[(WINDOW_VARIABLE, "200k")]), 167);
        assert_eq!(limit(OPUS, &layers, None, &[(WINDOW_VARIABLE, "abc")]), 87);
    }

    /// Claude Code 2.1.358 reported the window behind each of these limits.
    #[test]
    fn the_accounts_windows_count_where_no_setting_does() {
        let entry = |model: &str, tokens: Value| json!({ "model": model, "tokens": tokens });
        let valid = entry(OPUS, json!(300_000));
        for (list, settings, expected) in [
            (json!([valid]), Value::Null, 267),
            (json!([valid]), json!({ WINDOW: 400_000 }), 367),
            (json!([5, valid, entry(OPUS, json!(400_000))]), Value::Null, 267),
            (json!([entry("opus", json!(400_000)), valid]), Value::Null, 267),
            (json!([entry(OPUS, json!("auto")), entry("opus", json!(300_000))]), Value::Null, 267),
            (json!([entry(OPUS, json!(50_000)), entry(OPUS, json!("300k"))]), Value::Null, 967),
            (json!({ OPUS: 300_000 }), Value::Null, 967),
        ] {
            let layers = [settings, account_layer(&list.to_string()).unwrap_or_default()];
            assert_eq!(limit(OPUS, &layers, None, &[]), expected, "{list}");
        }
    }

    const OPUS: &str = "claude-opus-5-6";
}

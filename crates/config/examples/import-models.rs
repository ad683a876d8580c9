//! Reduces LiteLLM's table of models to the built-in one. `scripts/update-models` runs it.
//!
//! Usage: `import-models VERSION < model_prices_and_context_window.json`

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::error::Error;
use std::io::{read_to_string, stdin};
use std::time::SystemTime;

use pauseless_config::models::{TierFactors, plain_name};
use pauseless_config::overflow::Provider;
use serde_json::{Map, Value};

type Fields = Map<String, Value>;

fn main() -> Result<(), Box<dyn Error>> {
    let version = std::env::args().nth(1).ok_or("name LiteLLM's version")?;
    let source: Fields = serde_json::from_str(&read_to_string(stdin())?)?;
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let mut candidates = Vec::new();
    for (id, fields) in &source {
        let Some(fields) = fields.as_object().map(|fields| in_force(fields, &now)) else {
            continue;
        };
        if let Some((name, seller)) = name(id, &fields)
            && let Some(entry) = entry(&name, &fields)
        {
            // Of one model's ids, the vendor's own comes first, then the undated, then the newest.
            let rank = (seller, id.contains("-20"), Reverse(id));
            candidates.push((rank, name, entry));
        }
    }
    candidates.sort();
    let mut entries = BTreeMap::new();
    for (_, name, entry) in candidates {
        entries.entry(name).or_insert(entry);
    }
    if entries.is_empty() {
        return Err("no model was found: has LiteLLM's format changed?".into());
    }
    println!("# Written by scripts/update-models: make changes in overrides.toml.");
    println!("# From the model table of LiteLLM {version}, by Berri AI: see LICENSE-litellm.");
    println!("# Windows in tokens, and dollars for a million tokens on {}.\n", &now[..10]);
    for (name, entry) in entries {
        println!("\"{name}\" = {{ {entry} }}");
    }
    Ok(())
}

/// The fields, with the changes of price that were announced for `now` or earlier.
fn in_force(fields: &Fields, now: &str) -> Fields {
    let changes = fields.get("scheduled_pricing").and_then(Value::as_array).into_iter().flatten();
    let due: BTreeMap<_, _> = changes
        .filter_map(|change| Some((change["effective_at"].as_str()?, change.as_object()?)))
        .filter(|(time, _)| *time <= now)
        .collect();
    [fields].into_iter().chain(due.into_values()).flat_map(Fields::clone).collect()
}

/// Whose prices a listing has, the most trusted first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Seller {
    Vendor,
    Bedrock,
    Vertex,
}

/// The model's name in our table, and who sells it. `None` if it is of no use to either agent.
fn name(id: &str, fields: &Fields) -> Option<(String, Seller)> {
    let text = |name| fields.get(name).and_then(Value::as_str);
    let is_special = SPECIAL_PURPOSES.iter().any(|word| id.contains(word));
    let calls_tools = fields.get("supports_function_calling") == Some(&Value::Bool(true));
    if is_special || !calls_tools || !matches!(text("mode")?, "chat" | "responses") {
        return None;
    }
    // LiteLLM drops the models that Anthropic has retired, which old transcripts still name.
    if id.starts_with("anthropic.claude-") {
        return Some((plain_name(id), Seller::Bedrock));
    }
    if id.starts_with("vertex_ai/claude-3") {
        return Some((plain_name(id), Seller::Vertex));
    }
    let preset = match text("litellm_provider")? {
        "anthropic" | "openai" => return Some((plain_name(id), Seller::Vendor)),
        "gemini" => Provider::Gemini,
        "mistral" => Provider::Mistral,
        "together_ai" => Provider::Together,
        _ => return None,
    };
    let id = id.split_once('/')?.1.to_lowercase();
    Some((format!("{preset}/{}", plain_name(&id)), Seller::Vendor))
}

/// The inside of the model's inline table. `None` unless it has a price and a usable window.
fn entry(name: &str, fields: &Fields) -> Option<String> {
    let number = |name: &str| fields.get(name)?.as_f64().filter(|number| *number > 0.0);
    let (input, output) = (number("input_cost_per_token")?, number("output_cost_per_token")?);
    let mut window = number("max_input_tokens").filter(|window| *window >= MIN_WINDOW)?;
    if name.starts_with("gpt-") {
        window = window.min(CODEX_WINDOW);
    }
    let mut members = vec![format!("window = {window}")];

    // The settings' defaults are Claude's. Elsewhere, a missing price is that of plain input.
    let is_claude = name.starts_with("claude-");
    let plain = Some(input).filter(|_| !is_claude);
    let write = number("cache_creation_input_token_cost").or(plain);
    let long_write = number("cache_creation_input_token_cost_above_1hr")
        .or(number("cache_creation_input_token_cost_above_12hr"))
        .or(write.filter(|_| !is_claude));
    let prices = [
        ("input", Some(input)),
        ("output", Some(output)),
        ("cache_read", number("cache_read_input_token_cost").or(plain)),
        ("cache_write_5m", write),
        ("cache_write_1h", long_write),
    ];
    members.extend(
        prices
            .iter()
            .filter_map(|(key, price)| Some(format!("{key} = {}", round((*price)? * 1e6)))),
    );

    let threshold = fields
        .keys()
        .find_map(|key| key.strip_prefix("input_cost_per_token_above_")?.strip_suffix("_tokens"));
    if let Some(above) = threshold {
        let factor = round(number(&format!("input_cost_per_token_above_{above}_tokens"))? / input);
        let of_output = number(&format!("output_cost_per_token_above_{above}_tokens"));
        let of_output = of_output.map_or(1.0, |price| round(price / output));
        members.push(format!(
            "surcharge = {{ above = \"{above}\", factor = {factor}, output_factor = {of_output} }}"
        ));
    }

    let of_tier = |tier| Some(number(&format!("input_cost_per_token_{tier}"))? / input);
    let fast_mode = fields.get("provider_specific_entry").and_then(|entry| entry["fast"].as_f64());
    let usual = TierFactors::default();
    let tiers = [
        ("flex", of_tier("flex"), usual.flex),
        ("fast", of_tier("priority").or(fast_mode), usual.fast),
        ("ultrafast", of_tier("ultrafast"), usual.ultrafast),
    ];
    let unusual = tiers.into_iter().filter_map(|(key, factor, usual)| {
        factor
            .map(round)
            .filter(|factor| *factor != usual)
            .map(|factor| format!("{key} = {factor}"))
    });
    let unusual = unusual.collect::<Vec<_>>().join(", ");
    members.extend((!unusual.is_empty()).then(|| format!("tiers = {{ {unusual} }}")));
    Some(members.join(", "))
}

fn round(number: f64) -> f64 {
    (number * 1e6).round() / 1e6
}

const SPECIAL_PURPOSES: [&str; 6] = ["ft:", "audio", "realtime", "search", "robotics", "computer"];
/// Local servers and gateways borrow the names of old, small models, such as `gpt-4`, for others.
const MIN_WINDOW: f64 = 128_000.0;
/// OpenAI's API takes more, and Codex compacts within this.
const CODEX_WINDOW: f64 = 272_000.0;

//! Writing a prompt as a Chat Completions request.

use conversation::Digest;
use serde_json::json;
use wire::json::{self, Object};

use crate::secondary::Recipient;
use crate::secondary::prompt::{Piece, Prompt, Turn, inside};
use crate::secondary::tools::short_name;

pub fn write_request(prompt: &Prompt, to: Recipient, out: &mut String) {
    *out += &format!(r#"{{"model":{},"messages":["#, json::quote(to.model));
    // Each message is written with a comma after it.
    if !prompt.system.is_empty() {
        *out += r#"{"role":"system","content":""#;
        write_texts(&prompt.system, out);
        *out += "\"},";
    }
    for (index, turn) in prompt.turns.iter().enumerate() {
        match turn.by_model {
            true => write_reply(turn, to, out),
            false => write_user_turn(turn, prompt.turns[..index].last(), to, out),
        }
    }
    close_list(out);
    write_parameters(prompt, to, out);
    *out += "}";
}

fn write_reply(turn: &Turn, to: Recipient, out: &mut String) {
    let has_calls = turn.parts.iter().any(|part| matches!(part, Piece::Call { .. }));
    let has_text = turn.parts.iter().any(|part| part.text().is_some());
    *out += r#"{"role":"assistant""#;
    if !turn.thinking.is_empty() {
        *out += r#","content":["#;
        out.extend(turn.thinking.iter().flat_map(|block| [block, ","]));
        if has_text {
            *out += r#"{"type":"text","text":""#;
            write_texts(&turn.parts, out);
            *out += "\"}";
        }
        close_list(out);
    } else if has_text || !(has_calls && to.quirks.demands_signatures) {
        *out += r#","content":""#;
        write_texts(&turn.parts, out);
        *out += "\"";
    }
    turn.members.write(out);
    if has_calls && to.quirks.demands_reasoning && turn.members.get("reasoning_content").is_none() {
        *out += r#","reasoning_content":" ""#;
    }
    if has_calls {
        *out += r#","tool_calls":["#;
        let mut needs_signature = to.quirks.demands_signatures;
        for part in &turn.parts {
            let Piece::Call { id, name, input, members } = part else { continue };
            out.extend([r#"{"id":""#, id, r#"","type":"function","function":{"name":"#]);
            out.extend([&json::quote(name), r#","arguments":"#, &json::quote(input), "}"]);
            members.write(out);
            // Of parallel calls, only the first has a thought signature.
            if std::mem::take(&mut needs_signature) && members.get("extra_content").is_none() {
                *out += MADE_ELSEWHERE;
            }
            *out += "},";
        }
        close_list(out);
    }
    *out += "},";
}

/// A message for each result, and then one for the rest. A result cannot hold an image here, so
/// its images go into that last message.
fn write_user_turn(turn: &Turn, reply: Option<&Turn>, to: Recipient, out: &mut String) {
    let count = turn.parts.partition_point(|part| matches!(part, Piece::Result { .. }));
    let (results, others) = turn.parts.split_at(count);
    // Claude Code adds a reminder after many results. A made-up reply before each would teach the
    // model to give such replies, so they join the last result.
    let needs_reply = to.quirks.demands_reply_to_results && count > 0;
    let is_reminder =
        |part: &&Piece| part.text().is_some_and(|it| it.starts_with("<system-reminder>"));
    let joined = others.iter().take_while(|part| needs_reply && is_reminder(part)).count();
    let (reminders, others) = others.split_at(joined);
    let mut rest: Vec<&Piece> = Vec::new();
    for (index, part) in results.iter().enumerate() {
        let Piece::Result { id, parts, failed } = part else { continue };
        out.extend([r#"{"role":"tool","tool_call_id":""#, id, "\""]);
        if let Some(name) = reply.filter(|_| to.quirks.names_results).and_then(|it| tool_of(it, id))
        {
            out.extend([r#","name":"#, &json::quote(name)]);
        }
        *out += r#","content":""#;
        *out += if *failed { "Error: " } else { "" };
        write_texts(parts, out);
        let before = rest.len();
        rest.extend(parts.iter().filter(|part| matches!(part, Piece::Image(_))));
        *out += match rest.len() > before {
            true => "[The image follows in the next message.]",
            false if parts.is_empty() => "[No output.]",
            false => "",
        };
        if index + 1 == count {
            out.extend(reminders.iter().filter_map(Piece::text).flat_map(|text| ["\\n\\n", text]));
        }
        *out += "\"},";
    }
    rest.extend(others);
    if rest.is_empty() {
        return;
    }
    if needs_reply {
        *out += r#"{"role":"assistant","content":"[The results have arrived.]"},"#;
    }
    // Models that take no images may take no list of parts either.
    if !rest.iter().any(|part| matches!(part, Piece::Image(_))) {
        *out += r#"{"role":"user","content":""#;
        write_texts(rest, out);
        return *out += "\"},";
    }
    *out += r#"{"role":"user","content":["#;
    for part in rest {
        match part {
            Piece::Text(text) => out.extend([r#"{"type":"text","text":""#, text, "\"},"]),
            Piece::Image(source) => _ = write_image(source, out),
            _ => {}
        }
    }
    close_list(out);
    *out += "},";
}

fn tool_of<'a>(reply: &'a Turn, call_id: &str) -> Option<&'a str> {
    reply.parts.iter().find_map(|part| match part {
        Piece::Call { id, name, .. } if id == call_id => Some(&**name),
        _ => None,
    })
}

fn write_image(source: &Object, out: &mut String) -> Option<()> {
    let field = |name| inside(source.get(name)?);
    let url = match field("url") {
        Some(url) => [url, "", "", ""],
        None => ["data:", field("media_type")?, ";base64,", field("data")?],
    };
    *out += r#"{"type":"image_url","image_url":{"url":""#;
    out.extend(url);
    *out += "\"}},";
    Some(())
}

fn write_texts<'a>(parts: impl IntoIterator<Item = &'a Piece<'a>>, out: &mut String) {
    for (index, text) in parts.into_iter().filter_map(Piece::text).enumerate() {
        out.extend([if index == 0 { "" } else { "\\n\\n" }, text]);
    }
}

fn close_list(out: &mut String) {
    out.truncate(out.strip_suffix(',').map_or(out.len(), str::len));
    *out += "]";
}

fn write_parameters(prompt: &Prompt, to: Recipient, out: &mut String) {
    let request = &prompt.request;
    let function = |definition| format!(r#"{{"type":"function","function":{definition}}}"#);
    let tools = json::array(
        prompt.tools.iter().map(|tool| function(tool.definition("parameters", to.quirks))),
    );
    let choice = prompt.tool_choice().unwrap_or_default();
    let chosen = choice.text("type").map(|kind| match (&*kind, choice.text("name")) {
        ("tool", Some(name)) => function(json!({ "name": short_name(name) }).to_string()),
        ("any", _) => json::quote("required"),
        (kind, _) => json::quote(kind),
    });
    let one_at_a_time = choice.get("disable_parallel_tool_use") == Some("true");
    let format = prompt.schema.map(|schema| {
        let schema = to.quirks.schema(schema);
        format!(r#"{{"type":"json_schema","json_schema":{{"name":"reply","schema":{schema}}}}}"#)
    });
    let effort = prompt.effort.as_deref().filter(|_| prompt.thinks()).map(|effort| match effort {
        "low" | "medium" if !to.quirks.has_one_effort => json::quote(effort),
        _ => json::quote("high"),
    });
    let limit_name =
        if to.quirks.newer_limit_name { "max_completion_tokens" } else { "max_tokens" };
    let limit = prompt.max_tokens(to).to_string();
    // Claude Code's `metadata` names the session, and also the account, so only a digest leaves.
    let cache_key = to.quirks.needs_cache_key.then(|| {
        let metadata = request.get("metadata").unwrap_or_default();
        json::quote(&format!("{:?}", Digest::of(&[metadata.as_bytes()])))
    });
    let members = [
        (limit_name, Some(&*limit)),
        ("tools", Some(&*tools).filter(|_| !prompt.tools.is_empty())),
        ("tool_choice", chosen.as_deref()),
        ("parallel_tool_calls", one_at_a_time.then_some("false")),
        ("response_format", format.as_deref()),
        ("reasoning_effort", effort.as_deref()),
        ("temperature", request.get("temperature")),
        ("top_p", request.get("top_p")),
        ("stop", request.get("stop_sequences")),
        ("prompt_cache_key", cache_key.as_deref()),
        ("stream", request.get("stream")),
        ("stream_options", prompt.streams().then_some(r#"{"include_usage":true}"#)),
    ];
    to.quirks.write_optional(&members, out);
}

/// What Gemini's documentation gives as the signature of a call that it has not made itself.
const MADE_ELSEWHERE: &str =
    r#","extra_content":{"google":{"thought_signature":"skip_thought_signature_validator"}}"#;

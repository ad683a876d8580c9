//! Reading a Chat Completions reply: its chunks, or the whole of one that is not streamed.

use wire::json::{self, Object};

use super::opaque::Opaque;
use crate::secondary::output::{Output, Usage};
use crate::secondary::{Broken, failure};

#[derive(Default)]
pub struct Reader {
    /// The provider's index and id for each of the output's calls.
    calls: Vec<(Option<String>, String)>,
    opaque: Opaque,
}

impl Reader {
    pub fn take(&mut self, data: &str, output: &mut Output) -> Result<(), Broken> {
        if data == "[DONE]" {
            self.finish(output);
            return Ok(());
        }
        let chunk = Object::parse(data).ok_or(Broken::Garbled)?;
        let choices = chunk.get("choices").and_then(json::objects).unwrap_or_default();
        let choice = choices.into_iter().next().unwrap_or_default();
        let reason = choice.text("finish_reason").filter(|reason| !reason.is_empty());
        if chunk.get("error").is_some_and(|error| error != "null") {
            return Err(failure::said(data));
        } else if reason.as_deref() == Some("error") {
            return Err(Broken::CutOff);
        }
        if let Some(usage) = chunk.object("usage") {
            output.usage = read_usage(&usage);
        }
        if let Some(delta) = choice.object("delta") {
            self.take_delta(&delta, false, output);
        } else if let Some(message) = choice.object("message") {
            self.take_delta(&message, true, output);
            output.stop("stop", None);
        }
        if let Some(reason) = reason {
            // vLLM and SGLang name the sequence that ended the reply.
            let sequence = ["stop_reason", "matched_stop"].map(|name| string(&choice, name));
            output.stop(&reason, sequence.into_iter().flatten().next().as_deref());
        }
        Ok(())
    }

    pub fn finish(&mut self, output: &mut Output) {
        std::mem::take(&mut self.opaque).hand_over(output);
        output.finish();
    }

    fn take_delta(&mut self, delta: &Object, whole: bool, output: &mut Output) {
        self.opaque.take(delta);
        let parts = delta.get("content").filter(|it| it.starts_with('[')).and_then(json::objects);
        parts.iter().flatten().for_each(|part| self.opaque.take_thinking(part));
        let parts = parts.iter().flatten().map(|part| string(part, "text"));
        for text in parts.chain(["content", "refusal"].map(|name| string(delta, name))).flatten() {
            output.say(&text);
        }
        for piece in delta.get("tool_calls").and_then(json::objects).unwrap_or_default() {
            self.take_piece(&piece, whole, output);
        }
    }

    /// Most servers tell calls apart by index. Some give none, or the same for all, and a new id.
    fn take_piece(&mut self, piece: &Object, whole: bool, output: &mut Output) {
        let (index, id) = (piece.get("index"), string(piece, "id"));
        let function = piece.object("function").unwrap_or_default();
        let name = string(&function, "name");
        // Gemini has been seen to send whole calls with no index and no id.
        let is_last_whole =
            || output.calls.last().is_some_and(|last| Object::parse(&last.arguments).is_some());
        let starts_anew = id.is_none()
            && name.is_some()
            && function.get("arguments").is_some_and(|it| it.len() > 2)
            && is_last_whole();
        let known = self.calls.iter().rposition(|(its_index, its_id)| {
            let same_id = id.as_ref().is_none_or(|id| id == its_id || name.is_none());
            let same_id = same_id && !starts_anew;
            !whole && same_id && index.is_none_or(|index| its_index.as_deref() == Some(index))
        });
        let call = match known {
            Some(place) => &mut output.calls[place],
            None => {
                let id = id.unwrap_or_default();
                self.calls.push((index.map(str::to_owned), id.to_string()));
                output.begin_call(&id)
            }
        };
        call.members.take_unknown(piece, &["index", "id", "type", "function"]);
        if let Some(name) = name.filter(|name| *name != call.name) {
            call.name += &name;
        }
        match function.get("arguments") {
            Some(object) if object.starts_with('{') => call.arguments = object.into(),
            _ => call.arguments += &string(&function, "arguments").unwrap_or_default(),
        }
    }
}

/// Here the cached tokens are part of the prompt's count, and for Anthropic they are not.
fn read_usage(usage: &Object) -> Usage {
    let count = |object: &Object, name| object.get(name)?.parse::<u32>().ok().map(u64::from);
    let prompt = count(usage, "prompt_tokens").unwrap_or(0);
    let details = usage.object("prompt_tokens_details").unwrap_or_default();
    let cached = count(&details, "cached_tokens").or(count(usage, "cached_tokens"));
    let cache_read = cached.unwrap_or(0).min(prompt);
    // Gemini bills reasoning as output, and counts it only in the total.
    let beyond_prompt =
        count(usage, "total_tokens").filter(|_| prompt > 0).map(|all| all.saturating_sub(prompt));
    let output = count(usage, "completion_tokens").max(beyond_prompt).unwrap_or(0);
    Usage { input: prompt - cache_read, cache_read, cache_write: 0, output }
}

/// A member that is a string, and not an empty one.
fn string<'a>(object: &Object<'a>, name: &str) -> Option<std::borrow::Cow<'a, str>> {
    object.get(name).filter(|json| json.starts_with('"') && json.len() > 2).and_then(json::text)
}

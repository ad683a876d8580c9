//! What a provider gave with a reply, and the client cannot keep.
//!
//! Anthropic would refuse another model's ids, reasoning and opaque fields, so they never enter the
//! client's history. But a model works better, or only works, when it gets them back. So the
//! gateway stores them for that model alone, and they are put back into each later request to it.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use client::overflow::ReplyKey;
use serde::{Deserialize, Serialize};
use wire::json;

use super::Recipient;
use super::members::Members;
use super::prompt::{Piece, Turn, inside};

/// What the provider gave with one reply. This type is stored, so new fields need defaults.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Original {
    /// The extra members of the reply's message, such as `reasoning_content`.
    pub members: Members,
    /// The JSON of the thinking blocks that stood before the reply's text.
    pub blocks: Vec<String>,
    /// The reply's calls that had an id or members of their own.
    pub calls: Vec<OriginalCall>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct OriginalCall {
    pub client_id: String,
    /// The provider's id for the call. `None` if the client has that very id, or if the id does not
    /// tell the call from another.
    pub id: Option<String>,
    pub members: Members,
}

/// What was put back into a request.
#[derive(Default)]
pub struct Restored {
    /// The names of the members, and `thinking` for blocks.
    pub fields: HashSet<String>,
    pub has_own_ids: bool,
    /// The originals whose opaque parts were left out, as they are to be stored from now on.
    pub reduced: Vec<(ReplyKey, String)>,
}

impl Original {
    pub fn is_empty(&self) -> bool {
        !self.has_opaque_parts() && self.calls.is_empty()
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    fn has_opaque_parts(&self) -> bool {
        let of_calls = self.calls.iter().any(|call| !call.members.is_empty());
        of_calls || !self.members.is_empty() || !self.blocks.is_empty()
    }

    fn keep_only(&mut self, keeps: impl Fn(&str) -> bool) {
        let of_calls = self.calls.iter_mut().map(|call| &mut call.members);
        for members in of_calls.chain([&mut self.members]) {
            members.retain(&keeps);
        }
        self.blocks.retain(|_| keeps(BLOCKS));
    }
}

/// Gives the recipient's own replies back what they had, and fits the ids of all other calls.
pub fn restore(turns: &mut [Turn], to: Recipient) -> Restored {
    let (mut restored, mut seen) = (Restored::default(), HashSet::new());
    let mut own_ids = HashMap::new();
    // Of two replies with the same text, only the later one's original is stored.
    for turn in turns.iter_mut().rev().filter(|turn| turn.by_model) {
        let Some(key) = key(turn).filter(|key| seen.insert(key.clone())) else { continue };
        let stored = (to.originals)(&key).and_then(|json| serde_json::from_str(&json).ok());
        let Some(mut original): Option<Original> = stored else { continue };
        if to.quirks.drops_opaque_parts && original.has_opaque_parts() {
            original.keep_only(|_| false);
            restored.reduced.push((key, original.to_json()));
        }
        original.keep_only(|name| to.quirks.takes(name));
        let Original { members, blocks, calls } = original;
        restored.fields.extend(members.names().chain(blocks.first().map(|_| BLOCKS.into())));
        (turn.members, turn.thinking) = (members, blocks);
        for OriginalCall { client_id, id, members } in calls {
            restored.fields.extend(members.names());
            for part in &mut turn.parts {
                if let Piece::Call { id, members: its_members, .. } = part
                    && *id == client_id
                {
                    its_members.clone_from(&members);
                }
            }
            own_ids.extend(id.filter(|_| !to.quirks.refuses_own_ids).map(|id| (client_id, id)));
        }
    }
    restored.has_own_ids = !own_ids.is_empty();
    if restored.has_own_ids || to.quirks.has_short_ids {
        replace_ids(turns, own_ids, to.quirks.has_short_ids);
    }
    restored
}

fn key(turn: &Turn) -> Option<ReplyKey> {
    let first_call = turn.parts.iter().find_map(|part| match part {
        Piece::Call { id, .. } => Some(ReplyKey::Call(id.to_string())),
        _ => None,
    });
    first_call.or_else(|| {
        let escaped: String = turn.parts.iter().filter_map(Piece::text).collect();
        Some(ReplyKey::Text(json::text(&format!("\"{escaped}\""))?.trim().into()))
    })
}

/// `ids` has the provider's id for each of the client's that it made.
fn replace_ids(turns: &mut [Turn], mut ids: HashMap<String, String>, are_short: bool) {
    ids.retain(|_, id| !are_short || is_short(id));
    let mut taken: HashSet<String> = ids.values().cloned().collect();
    for part in turns.iter_mut().flat_map(|turn| &mut turn.parts) {
        let (Piece::Call { id, .. } | Piece::Result { id, .. }) = part else { continue };
        if are_short && !ids.contains_key(&**id) {
            let short = short_ids(id).find(|short| taken.insert(short.clone()));
            ids.extend(short.map(|short| (id.to_string(), short)));
        }
        if let Some(new) = ids.get(&**id) {
            *id = Cow::Owned(inside(&json::quote(new)).unwrap_or_default().into());
        }
    }
}

fn is_short(id: &str) -> bool {
    id.len() == SHORT_ID_CHARS && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// Candidates for a short id: first the id's own end, which is its random part, and then hashes of
/// it. None changes between requests, so the provider's cache holds.
fn short_ids(id: &str) -> impl Iterator<Item = String> {
    let plain: String = id.chars().filter(char::is_ascii_alphanumeric).collect();
    let end = plain.len().checked_sub(SHORT_ID_CHARS).map(|start| plain[start..].to_owned());
    let hash = move |round: u32| blake3::hash(format!("{round} {id}").as_bytes()).to_hex();
    end.into_iter().chain((0..).map(move |round| hash(round)[..SHORT_ID_CHARS].to_owned()))
}

/// The name under which a provider may refuse [`Original::blocks`].
const BLOCKS: &str = "thinking";
const SHORT_ID_CHARS: usize = 9;

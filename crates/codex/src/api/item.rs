//! One item of a request's `input`, or of a reply's output.

use std::borrow::Cow;
use std::sync::OnceLock;

use conversation::{BYTES_PER_TOKEN, ContentDigests, Digest, History, JsonString, Part, Role};
use serde_json::json;
use wire::json::{self, Object};
use xxhash_rust::xxh3::xxh3_64;

use super::form::Form;
use super::kinds;

/// One parsed item, which borrows from its JSON.
pub struct Item<'a> {
    pub fields: Object<'a>,
    pub form: Form,
    /// A message's content, or a call's output.
    pub blocks: Vec<Block<'a>>,
}

pub struct Block<'a> {
    /// The client's label, such as `user.text`.
    pub kind: Cow<'a, str>,
    pub json: &'a str,
    pub part: Part<'a>,
}

/// What is noted of each item beyond the fields of [`conversation::Item`].
pub struct Detail {
    pub form: Form,
    /// A hash of the item's `call_id`.
    pub call: Option<u64>,
}

/// Methods for a history whose items [`Responses`](super::Responses) has read.
pub trait ResponsesHistory {
    fn item(&self, index: usize) -> Item<'_>;

    fn detail(&self, index: usize) -> &Detail;

    /// The index of the call that item `output` answers, if that is among the first `count` items.
    fn call_of(&self, output: usize, count: usize) -> Option<usize> {
        let call = self.detail(output).call?;
        (0..count)
            .rfind(|it| self.detail(*it).form == Form::Call && self.detail(*it).call == Some(call))
    }
}

impl ResponsesHistory for History {
    fn item(&self, index: usize) -> Item<'_> {
        let item = self.request().message(index).and_then(Item::parse);
        item.expect("every item was parsed when the history was read")
    }

    fn detail(&self, index: usize) -> &Detail {
        self.items()[index].detail.downcast_ref().expect("a dialect gets only its own histories")
    }
}

impl<'a> Item<'a> {
    pub fn parse(json: &'a str) -> Option<Self> {
        let fields = Object::parse(json)?;
        let form = Form::of(&fields)?;
        let content = match fields.get(form.content_field()) {
            Some(text) if text.starts_with('"') => vec![text],
            Some(list) => json::elements(list).unwrap_or_default(),
            None => Vec::new(),
        };
        let labels = fields.object(METADATA).and_then(|it| json::elements(it.get(KINDS)?));
        let labels = labels.filter(|labels| labels.len() == content.len()).unwrap_or_default();
        let block = |(index, json): (usize, &'a str)| {
            let part = part(json);
            let kind = labels.get(index).and_then(|label| json::text(label));
            Block { kind: kind.unwrap_or_else(|| kinds::guess(form, &part).into()), json, part }
        };
        Some(Self { blocks: content.into_iter().enumerate().map(block).collect(), fields, form })
    }

    /// A message in the user's role with none of the user's words is the system's, and one in the
    /// model's role from another agent is input.
    pub fn role(&self) -> Role {
        let all = |is: fn(&str) -> bool| {
            !self.blocks.is_empty() && self.blocks.iter().all(|block| is(&block.kind))
        };
        match self.form {
            Form::Message(Role::User) if all(kinds::is_context) => Role::System,
            Form::Message(Role::Assistant) if all(kinds::is_from_other_agent) => Role::User,
            Form::Message(role) => role,
            Form::Reasoning | Form::Call | Form::ServerCall => Role::Assistant,
            Form::Output | Form::Goal | Form::Delegation => Role::User,
            Form::AgentMessage | Form::Compaction => Role::User,
            Form::Configuration | Form::CompactionTrigger | Form::Other => Role::System,
        }
    }

    pub fn call_id(&self) -> Option<Cow<'a, str>> {
        self.fields.text("call_id")
    }

    /// All text blocks, joined.
    pub fn text(&self) -> String {
        self.blocks.iter().filter_map(Block::text).collect()
    }

    /// Identifies a reply by its first item, alike from its stream and from the client's copy.
    pub fn fingerprint(&self) -> Digest {
        let name = |field| self.fields.text(field).filter(|text| !text.is_empty());
        let known = name("call_id").or_else(|| name("encrypted_content"));
        let known = known.unwrap_or_else(|| self.text().split_whitespace().collect());
        Digest::of(&[b"reply", known.as_bytes()])
    }

    /// Splits the item into the parts that can be read, which leaves out ciphertext.
    pub fn into_parts(self) -> Vec<Part<'a>> {
        let string = |name| JsonString(self.fields.get(name).unwrap_or_default());
        let is_readable =
            |part: &Part| !matches!(part, Part::Other(fields) if fields.get(CIPHERTEXT).is_some());
        let parts = self.blocks.into_iter().map(|block| block.part).filter(is_readable);
        match self.form {
            Form::Message(_) | Form::AgentMessage | Form::Goal | Form::Delegation => {
                parts.collect()
            }
            Form::Reasoning => parts
                .map(|part| if let Part::Text(text) = part { Part::Thinking(text) } else { part })
                .collect(),
            Form::Call | Form::ServerCall => {
                let first = |names: &[&str]| names.iter().find_map(|name| self.fields.get(name));
                vec![Part::Call {
                    id: JsonString(first(&["call_id", "id"]).unwrap_or_default()),
                    tool: JsonString(first(&["name", "type"]).unwrap_or_default()),
                    input: first(&["input", "arguments", "action"]).unwrap_or("{}"),
                }]
            }
            Form::Output => {
                vec![Part::Result { id: string("call_id"), failed: false, parts: parts.collect() }]
            }
            _ => Vec::new(),
        }
    }

    /// The item with only the blocks that `keep` is true for, and their labels.
    pub fn with_only(&self, keep: &[bool]) -> String {
        let kept = |list: Vec<&str>| {
            json::array(list.into_iter().zip(keep).filter(|(_, keep)| **keep).map(|(json, _)| json))
        };
        let content = kept(self.blocks.iter().map(|block| block.json).collect());
        let item = self.fields.clone().with(self.form.content_field(), &content);
        let Some(metadata) = self.fields.object(METADATA) else { return item.to_string() };
        let lists = [KINDS, "content_item_metadata"].map(|name| {
            let list = metadata.get(name).and_then(json::elements);
            (name, list.filter(|list| list.len() == keep.len()).map(kept))
        });
        let metadata = lists.iter().fold(metadata, |metadata, (name, list)| match list {
            Some(list) => metadata.with(name, list),
            None => metadata.without(name),
        });
        item.with(METADATA, &metadata.to_string()).to_string()
    }

    /// The digests are blind to ids, to metadata other than labels, and to how text is escaped.
    pub fn summarise(&self) -> conversation::Item<Detail> {
        let (role, content_field) = (self.role(), self.form.content_field());
        let (mut digests, mut media, mut weight) = (Vec::new(), Vec::new(), ITEM_OVERHEAD_BYTES);
        let mut members: Vec<_> = self.fields.members().collect();
        members.sort_unstable_by_key(|(name, _)| *name);
        for (name, value) in members {
            if ![content_field, METADATA, "id", "status"].contains(&name) && value != "null" {
                let text = json::text(value).unwrap_or(value.into());
                digests.push(Digest::of(&[name.as_bytes(), text.as_bytes()]));
                weight += if name == CIPHERTEXT { plain_size(&text) } else { text.len() as u64 };
            }
        }
        for block in &self.blocks {
            let text = block.text().unwrap_or(block.json.into());
            // The client labels a reply only once it sends it back.
            let kind = if role == Role::Assistant { "" } else { &block.kind };
            digests.push(Digest::of(&[b"", kind.as_bytes(), text.as_bytes()]));
            weight += match block.part {
                Part::Image { source } | Part::Document { source, .. } => {
                    media.push(xxh3_64(source.as_bytes()));
                    MEDIA_TOKENS * BYTES_PER_TOKEN
                }
                _ => text.len() as u64,
            };
        }
        let digest = Digest::of(&digests.iter().map(|digest| &digest.0[..]).collect::<Vec<_>>());
        let is_trigger = self.form == Form::CompactionTrigger;
        let is_summary = |block: &Block| block.kind == kinds::CLIENT_SUMMARY;
        conversation::Item {
            role,
            blocks: Vec::from_iter((role != Role::System).then_some(digest)),
            content: ContentDigests {
                fixed: Vec::from_iter((!is_trigger).then_some(digest)),
                ..ContentDigests::default()
            },
            fingerprint: (role == Role::Assistant).then(|| self.fingerprint()),
            media,
            weight,
            // The API ties a reply's items to its reasoning by their ids.
            has_thinking: self.form == Form::Reasoning
                || (role == Role::Assistant && self.fields.get("id").is_some()),
            awaits_server_tool: false,
            // A goal, or a hook, makes the model go on with no word from the user.
            ends_reply: true,
            is_client_summary: self.form == Form::Compaction || self.blocks.iter().any(is_summary),
            opens_with_summary: false,
            without_thinking: OnceLock::new(),
            detail: Detail {
                form: self.form,
                call: self.call_id().map(|id| xxh3_64(id.as_bytes())),
            },
        }
    }
}

impl<'a> Block<'a> {
    pub fn is_image(&self) -> bool {
        matches!(self.part, Part::Image { .. })
    }

    pub fn text(&self) -> Option<Cow<'a, str>> {
        match self.part {
            Part::Text(text) => Some(text.decode()),
            _ => None,
        }
    }
}

/// A message of ours. It has no label, since it is none of the client's kinds.
pub fn user_message(text: &str) -> String {
    json!({ "type": "message", "role": "user", "content": [text_block(text)] }).to_string()
}

pub fn text_block(text: &str) -> serde_json::Value {
    json!({ "type": "input_text", "text": text })
}

fn part(json: &str) -> Part<'_> {
    let Some(fields) = Object::parse(json) else { return Part::Text(JsonString(json)) };
    match (fields.text("type").as_deref(), fields.get("text").or(fields.get("refusal"))) {
        (_, Some(text)) => Part::Text(JsonString(text)),
        (Some("input_image"), _) => Part::Image { source: json },
        (Some("input_file" | "input_audio"), _) => Part::Document { source: json, text: None },
        _ => Part::Other(fields),
    }
}

/// About how many bytes of text a ciphertext stands for: it is base64, in an envelope.
fn plain_size(ciphertext: &str) -> u64 {
    (ciphertext.len() as u64 * 3 / 4).saturating_sub(650)
}

const METADATA: &str = "internal_chat_message_metadata_passthrough";
const KINDS: &str = "content_item_kinds";
const CIPHERTEXT: &str = "encrypted_content";
const ITEM_OVERHEAD_BYTES: u64 = 16;
pub const MEDIA_TOKENS: u64 = 1_800;

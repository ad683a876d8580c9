//! The pieces that a message is made of, in terms that hold for any API.

use std::borrow::Cow;
use std::fmt::{self, Write};

use wire::json::{self, Object};

/// One piece of a message. It borrows from the message's JSON, and nothing in it is decoded yet.
pub enum Part<'a> {
    Text(JsonString<'a>),
    /// Empty if the API hides it.
    Thinking(JsonString<'a>),
    Call {
        id: JsonString<'a>,
        tool: JsonString<'a>,
        /// A JSON object.
        input: &'a str,
    },
    Result {
        /// That of its call.
        id: JsonString<'a>,
        failed: bool,
        parts: Vec<Part<'a>>,
    },
    /// `source` is the JSON that holds the data, or says where it is.
    Image {
        source: &'a str,
    },
    Document {
        source: &'a str,
        /// For a document of plain text.
        text: Option<JsonString<'a>>,
    },
    /// Anything else, with its fields.
    Other(Object<'a>),
}

/// A string as it stands in JSON, with its quotes and escapes. The default is one that is missing.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct JsonString<'a>(pub &'a str);

impl<'a> JsonString<'a> {
    /// Empty if it is missing, or is no string.
    pub fn decode(self) -> Cow<'a, str> {
        json::text(self.0).unwrap_or_default()
    }
}

impl Part<'_> {
    /// About how many bytes it takes in its message.
    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) | Self::Thinking(text) => text.0.len(),
            Self::Call { id, tool, input } => id.0.len() + tool.0.len() + input.len(),
            Self::Result { id, parts, .. } => {
                id.0.len() + parts.iter().map(Self::size).sum::<usize>()
            }
            Self::Image { source } | Self::Document { source, .. } => source.len(),
            Self::Other(fields) => fields.members().map(|(_, json)| json.len()).sum(),
        }
    }

    /// Appends all that it says. Strings are decoded, so that they can be found as they were written.
    ///
    /// A search of the archive pairs calls with results by their first lines, so those are part of
    /// the stored format.
    pub(crate) fn render(&self, out: &mut String) -> fmt::Result {
        match self {
            Self::Text(text) => {
                // Decoded in place, since it may be tens of megabytes.
                json::push_text(out, text.0);
                writeln!(out)
            }
            Self::Thinking(text) => match &*text.decode() {
                "" => Ok(()),
                text => writeln!(out, "[thinking] {text}"),
            },
            Self::Call { id, tool, input } => {
                writeln!(out, "[call {} {}]", tool.decode(), id.decode())?;
                render_members(&Object::parse(input).unwrap_or_default(), out)
            }
            Self::Result { id, failed, parts } => {
                let failed = if *failed { ", failed" } else { "" };
                writeln!(out, "[result of {}{failed}]", id.decode())?;
                parts.iter().try_for_each(|part| part.render(out))
            }
            Self::Image { .. } => writeln!(out, "[image] "),
            Self::Document { text, .. } => {
                writeln!(out, "[document] {}", text.unwrap_or_default().decode())
            }
            Self::Other(fields) => render_members(fields, out),
        }
    }
}

fn render_members(object: &Object, out: &mut String) -> fmt::Result {
    object.members().try_for_each(|(name, json)| {
        writeln!(out, "{name}: {}", json::text(json).unwrap_or(json.into()))
    })
}

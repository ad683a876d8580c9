//! The pieces that a message is made of, in terms that hold for any API.

use std::borrow::Cow;
use std::iter::{empty, once};

use wire::json::{self, Object};

/// One piece of a message. It borrows from the message's JSON, and nothing in it is decoded yet.
pub enum Part<'a> {
    Text(JsonString<'a>),
    /// The model's thinking. The string is empty if the API hides the text.
    Thinking(JsonString<'a>),
    Call {
        id: JsonString<'a>,
        tool: JsonString<'a>,
        /// The call's input, which is a JSON object or a JSON string.
        input: &'a str,
    },
    Result {
        /// The id of the call that this result answers.
        id: JsonString<'a>,
        failed: bool,
        parts: Vec<Part<'a>>,
    },
    /// An image. `source` is the JSON that holds its data, or that says where the data is.
    Image {
        source: &'a str,
    },
    Document {
        source: &'a str,
        /// The document's text, if it is a plain-text document.
        text: Option<JsonString<'a>>,
    },
    /// A block of any other type, with its fields.
    Other(Object<'a>),
}

/// A string as it stands in JSON, with its quotes and escapes. The default value stands for a
/// missing string.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct JsonString<'a>(pub &'a str);

impl<'a> JsonString<'a> {
    /// Returns the string's text, which is empty if the value is missing or is no string.
    pub fn decode(self) -> Cow<'a, str> {
        json::text(self.0).unwrap_or_default()
    }
}

impl<'a> Part<'a> {
    /// About how many bytes this part takes in its message.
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

    /// Renders the part as text. The text is decoded a little at a time, since it may have tens of
    /// megabytes.
    ///
    /// A search of the archive pairs calls with results by their first lines, so those lines are
    /// part of the stored format.
    pub fn render(self) -> TextPieces<'a> {
        match self {
            Self::Text(text) => line("".into(), text),
            Self::Thinking(text) if text.decode().is_empty() => Box::new(empty()),
            Self::Thinking(text) => line("[thinking] ".into(), text),
            Self::Call { id, tool, input } => {
                let opening = format!("[call {} {}]\n", tool.decode(), id.decode());
                let arguments = match Object::parse(input) {
                    Some(object) => members(&object),
                    None if input.starts_with('"') => line("input: ".into(), JsonString(input)),
                    None => Box::new(empty()),
                };
                Box::new(once(opening.into()).chain(arguments))
            }
            Self::Result { id, failed, parts } => {
                let failed = if failed { ", failed" } else { "" };
                let opening = format!("[result of {}{failed}]\n", id.decode());
                Box::new(once(opening.into()).chain(parts.into_iter().flat_map(Self::render)))
            }
            Self::Image { .. } => line("[image] ".into(), JsonString::default()),
            Self::Document { text, .. } => line("[document] ".into(), text.unwrap_or_default()),
            Self::Other(fields) => members(&fields),
        }
    }
}

pub type TextPieces<'a> = Box<dyn Iterator<Item = Cow<'a, str>> + 'a>;

/// Joins rendered pieces into ones that are never empty, and drops the white space at the very end.
pub(crate) fn trimmed<'a>(
    pieces: impl Iterator<Item = Cow<'a, str>>,
) -> impl Iterator<Item = String> {
    let mut held = String::new();
    pieces.filter_map(move |piece| {
        let (text, space) = piece.split_at(piece.trim_end().len());
        let ready = (!text.is_empty()).then(|| std::mem::take(&mut held) + text);
        held.push_str(space);
        ready
    })
}

fn line<'a>(label: Cow<'a, str>, text: JsonString<'a>) -> TextPieces<'a> {
    Box::new(once(label).chain(json::text_pieces(text.0)).chain(once("\n".into())))
}

fn members<'a>(object: &Object<'a>) -> TextPieces<'a> {
    let member = |(name, json): (&str, &'a str)| -> TextPieces<'a> {
        if json.starts_with('"') {
            line(format!("{name}: ").into(), JsonString(json))
        } else {
            Box::new([format!("{name}: ").into(), json.into(), "\n".into()].into_iter())
        }
    };
    Box::new(Vec::from_iter(object.members().map(member)).into_iter().flatten())
}

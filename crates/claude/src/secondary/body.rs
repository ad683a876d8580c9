//! A request taken apart down to its blocks in one pass. The usual split, a level at a time, would
//! go over each tool result three times.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use wire::Unreadable;
use wire::json::Object;

#[derive(Default)]
pub struct Body<'a> {
    /// The request's fields, without the messages and without those that are null.
    pub fields: Object<'a>,
    pub messages: Vec<Entry<'a>>,
}

#[derive(Deserialize)]
pub struct Entry<'a> {
    #[serde(borrow)]
    pub role: Cow<'a, str>,
    #[serde(borrow)]
    pub content: Content<'a>,
    #[serde(borrow)]
    pub output_config: Option<&'a RawValue>,
}

pub enum Content<'a> {
    Plain(String),
    Blocks(Vec<Object<'a>>),
}

impl<'a> Body<'a> {
    pub fn read(json: &'a [u8]) -> Result<Self, Unreadable> {
        struct Members;
        impl<'de> Visitor<'de> for Members {
            type Value = Body<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a request")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Body<'de>, A::Error> {
                let mut body = Body::default();
                while let Some(name) = map.next_key()? {
                    if name == "messages" {
                        body.messages = map.next_value()?;
                    } else if let Some(value) = map.next_value::<Option<&RawValue>>()? {
                        body.fields = body.fields.with(name, value.get());
                    }
                }
                Ok(body)
            }
        }
        let json = str::from_utf8(json).map_err(|error| Unreadable(error.valid_up_to()))?;
        let body = serde_json::Deserializer::from_str(json).deserialize_map(Members);
        body.map_err(|error| Unreadable(error.column()))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Content<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = Content<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or blocks")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Content<'de>, E> {
                Ok(Content::Plain(text.into()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut blocks: A) -> Result<Content<'de>, A::Error> {
                let blocks = std::iter::from_fn(|| blocks.next_element().transpose());
                blocks.collect::<Result<_, _>>().map(Content::Blocks)
            }
        }
        deserializer.deserialize_any(Either)
    }
}

/// JavaScript writes half of a character where it has cut a text, and most parsers refuse that.
pub fn without_lone_surrogates(body: Bytes) -> Bytes {
    let unit = |at: usize| {
        let digits = body.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut pair_end) = (None, 0);
    for at in memchr::memmem::find_iter(&body, b"\\u") {
        let escaped = body[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
        match (unit(at).filter(|_| !escaped && at >= pair_end), unit(at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => pair_end = at + 12,
            (Some(0xd800..0xe000), _) => {
                mended.get_or_insert_with(|| body.to_vec())[at + 2..at + 6]
                    .copy_from_slice(b"fffd");
            }
            _ => {}
        }
    }
    mended.map_or(body, Bytes::from)
}

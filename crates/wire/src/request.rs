//! Finding the fields and messages of a request without parsing what is already known.

use std::borrow::Cow;
use std::ops::Range;

use serde::de::{DeserializeOwned, IgnoredAny};

use crate::{Body, json};

/// A request's body, with the place of each top-level field and of each message.
#[derive(Clone, Debug)]
pub struct Request {
    pub(crate) body: Body,
    /// The name of the field that lists the messages.
    pub(crate) list: &'static str,
    /// The span of the field `list` is empty.
    pub(crate) fields: Vec<(String, Range<usize>)>,
    pub(crate) messages: Vec<Range<usize>>,
    /// For each message, whether the earlier request had the same bytes at the same index.
    repeated: Vec<bool>,
}

/// Names a position only, since a parser's own words may quote the conversation.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("not a request with a list of messages, from byte {0}")]
pub struct Unreadable(pub usize);

impl Request {
    /// `list` names the field that holds the messages.
    ///
    /// Whatever `earlier` holds byte for byte is compared and not parsed. Any request will do as
    /// `earlier`; what the body shares with it is not even compared.
    pub fn split(
        body: impl Into<Body>,
        list: &'static str,
        earlier: Option<&Self>,
    ) -> Result<Self, Unreadable> {
        let body = body.into();
        let mut cursor = Cursor { body: &body, at: 0 };
        let likely = earlier.map_or(0, Self::message_count) + 8;
        let (mut messages, mut repeated) = (Vec::with_capacity(likely), Vec::with_capacity(likely));
        let mut fields = Vec::with_capacity(16);
        let mut has_messages = false;
        cursor.sequence(b'{', b'}', |cursor| {
            let name: String = cursor.parse()?;
            cursor.expect(b':')?;
            cursor.skip_space();
            let start = cursor.at;
            if name != list {
                cursor.skip_value(earlier.and_then(|earlier| earlier.field_bytes(&name)))?;
                fields.push((name, start..cursor.at));
            } else if std::mem::replace(&mut has_messages, true) {
                return Err(Unreadable(start));
            } else {
                fields.push((name, start..start));
                cursor.sequence(b'[', b']', |cursor| {
                    let first = earlier.filter(|_| messages.is_empty());
                    if let Some((shared, next)) = first.and_then(|it| it.messages_in(&body)) {
                        messages.extend_from_slice(shared);
                        repeated.resize(shared.len(), true);
                        cursor.at = next;
                        cursor.skip_space();
                    }
                    let start = cursor.at;
                    let known = earlier
                        .and_then(|it| Some(it.body.value(it.messages.get(messages.len())?)));
                    repeated.push(cursor.skip_value(known)?);
                    messages.push(start..cursor.at);
                    Ok(())
                })?;
            }
            match fields.len() > MAX_FIELDS || messages.len() > MAX_MESSAGES {
                true => Err(Unreadable(start)),
                false => Ok(()),
            }
        })?;
        cursor.skip_space();
        if !has_messages || cursor.at < body.size() {
            return Err(Unreadable(cursor.at));
        }
        Ok(Self { body, list, fields, messages, repeated })
    }

    /// The messages whose very memory `body` starts with, and where the next one starts.
    fn messages_in(&self, body: &Body) -> Option<(&[Range<usize>], usize)> {
        let shared = body.shared_with(&self.body);
        let count = self.messages.binary_search_by_key(&shared, |span| span.start).ok()?;
        Some((&self.messages[..count], shared))
    }

    pub fn body(&self) -> &Body {
        &self.body
    }

    pub fn message_count(&self) -> usize {
        self.messages.len()
    }

    /// A message's JSON. `None` if it is not UTF-8.
    pub fn message(&self, index: usize) -> Option<&str> {
        str::from_utf8(self.message_bytes(index)).ok()
    }

    pub fn message_bytes(&self, index: usize) -> &[u8] {
        self.body.value(&self.messages[index])
    }

    /// Where a message lies in the body.
    pub fn span(&self, index: usize) -> Range<usize> {
        self.messages[index].clone()
    }

    /// Whether the `earlier` request had this very message at this index.
    pub fn repeats(&self, index: usize) -> bool {
        self.repeated[index]
    }

    /// A field's JSON. `None` for one that is absent or null.
    pub fn field(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.field_bytes(name)?).ok().filter(|json| *json != "null")
    }

    pub fn field_bytes(&self, name: &str) -> Option<&[u8]> {
        let (_, span) = self.fields.iter().rev().find(|(key, _)| key == name)?;
        Some(self.body.value(span))
    }

    pub fn object(&self, name: &str) -> Option<json::Object<'_>> {
        json::Object::parse(self.field(name)?)
    }

    /// The text of a field that holds a string.
    pub fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        json::text(self.field(name)?)
    }
}

struct Cursor<'a> {
    body: &'a Body,
    at: usize,
}

impl<'a> Cursor<'a> {
    fn sequence(
        &mut self,
        open: u8,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        self.expect(open)?;
        if self.expect(close).is_ok() {
            return Ok(());
        }
        for _ in 0..=MAX_MESSAGES {
            self.skip_space();
            item(self)?;
            if self.expect(b',').is_err() {
                return self.expect(close);
            }
        }
        Err(Unreadable(self.at))
    }

    /// Returns whether the value was `known`.
    fn skip_value(&mut self, known: Option<&[u8]>) -> Result<bool, Unreadable> {
        // Only a value that closes itself cannot be the start of a longer one.
        let closed = known.filter(|known| matches!(known.last(), Some(b'}' | b']' | b'"')));
        if let Some(known) = closed.filter(|known| self.rest().starts_with(known)) {
            self.at += known.len();
            return Ok(true);
        }
        self.parse::<IgnoredAny>().map(|_| false)
    }

    fn parse<T: DeserializeOwned>(&mut self) -> Result<T, Unreadable> {
        let mut values = serde_json::Deserializer::from_slice(self.rest()).into_iter();
        let value = values.next().and_then(Result::ok).ok_or(Unreadable(self.at))?;
        self.at += values.byte_offset();
        Ok(value)
    }

    fn expect(&mut self, byte: u8) -> Result<(), Unreadable> {
        self.skip_space();
        if self.rest().first() != Some(&byte) {
            return Err(Unreadable(self.at));
        }
        self.at += 1;
        Ok(())
    }

    fn rest(&self) -> &'a [u8] {
        self.body.rest_of_piece(self.at)
    }

    fn skip_space(&mut self) {
        while matches!(self.rest().first(), Some(b' ' | b'\t' | b'\n' | b'\r')) {
            self.at += 1;
        }
    }
}

/// Far more than the API takes (100,000), since the client's copy may outgrow what is sent.
const MAX_MESSAGES: usize = 1_000_000;
const MAX_FIELDS: usize = 256;

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use serde_json::Value;

    use super::*;

    fn split(body: &str, earlier: Option<&Request>) -> Result<Request, Unreadable> {
        Request::split(Bytes::copy_from_slice(body.as_bytes()), "messages", earlier)
    }

    #[test]
    fn keeps_what_a_json_tree_would_refuse_or_change() {
        let deep = format!("{}{}", "[".repeat(500), "]".repeat(500));
        let message = format!(r#"{{"content":"\ud800","n":0.000001,"deep":{deep}}}"#);
        let request = split(&format!(r#"{{ "messages" : [ {message} ] }}"#), None).unwrap();
        assert_eq!(request.message(0), Some(&*message));
    }

    #[test]
    fn the_fast_path_agrees_with_a_full_parse_on_damaged_bodies() {
        let body = r#"{"max_tokens":12,"messages":[{"a":"x"}, {"b":[1,2]},"s",3],"tools":[{}]}"#;
        let earlier = split(body, None).unwrap();
        let mut rng = fastrand::Rng::with_seed(1);
        let mut readable = 0;
        for _ in 0..20_000 {
            let mut damaged = body.to_owned();
            for _ in 0..rng.usize(1..3) {
                let at = rng.usize(..damaged.len());
                let piece = rng.choice(["", "1", ",", "}", "]", "\"", " ", "{}", "\\"]).unwrap();
                damaged.replace_range(at..at + rng.usize(..2), piece);
            }
            let parts = |request: Request| (request.fields, request.messages);
            let full = split(&damaged, None);
            assert_eq!(
                split(&damaged, Some(&earlier)).map(parts),
                split(&damaged, None).map(parts)
            );
            let tree = serde_json::from_str::<Value>(&damaged).unwrap_or_default();
            let expected = tree.get("messages").and_then(Value::as_array);
            assert_eq!(full.is_ok(), expected.is_some(), "{damaged}");
            if let (Ok(request), Some(expected)) = (full, expected) {
                let found: Vec<Value> = (0..request.message_count())
                    .map(|index| serde_json::from_str(request.message(index).unwrap()).unwrap())
                    .collect();
                assert_eq!(&found, expected, "{damaged}");
                readable += 1;
            }
        }
        assert!(readable > 1_000);
    }
}

//! Shallow views of JSON: one level is parsed, and what lies below it stays as it was written.

use std::borrow::Cow;
use std::fmt;

use encoding_rs::UTF_8;
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// An object's members, in order, as JSON text. It displays as JSON.
#[derive(Clone, Debug, Default)]
pub struct Object<'a>(Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Object<'a> {
    pub fn parse(json: &'a str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.0.iter().rev().find(|(key, _)| key == name).map(|(_, value)| *value)
    }

    pub fn text(&self, name: &str) -> Option<Cow<'a, str>> {
        text(self.get(name)?)
    }

    pub fn object(&self, name: &str) -> Option<Self> {
        Self::parse(self.get(name)?)
    }

    pub fn members(&self) -> impl Iterator<Item = (&str, &'a str)> {
        self.0.iter().map(|(key, value)| (key.as_ref(), *value))
    }

    /// Sets a member to the JSON text `value`, in its place or else at the end.
    pub fn with(mut self, name: &'a str, value: &'a str) -> Self {
        match self.0.iter_mut().rev().find(|(key, _)| key == name) {
            Some(member) => member.1 = value,
            None => self.0.push((name.into(), value)),
        }
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.0.retain(|(key, _)| key != name);
        self
    }
}

impl fmt::Display for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{")?;
        for (index, (key, value)) in self.0.iter().enumerate() {
            write!(f, "{}{}:{value}", if index == 0 { "" } else { "," }, quote(key))?;
        }
        f.write_str("}")
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;
        impl<'de> Visitor<'de> for Members {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::new();
                while let Some((Lossy(key), value)) = map.next_entry::<_, &RawValue>()? {
                    members.push((key, value.get()));
                }
                Ok(Object(members))
            }
        }
        deserializer.deserialize_map(Members)
    }
}

/// The text of a JSON string. A lone surrogate becomes replacement characters.
pub fn text(json: &str) -> Option<Cow<'_, str>> {
    if json.len() > DECODED_AT_ONCE_BYTES && json.contains('\\') {
        let mut text = String::with_capacity(json.len());
        for piece in pieces(json) {
            text.push_str(&piece?);
        }
        return Some(text.into());
    }
    decode(json)
}

/// The same text, decoded a little at a time. It is empty if the value is no string.
pub fn text_pieces(json: &str) -> impl Iterator<Item = Cow<'_, str>> {
    pieces(json).map_while(|piece| piece)
}

/// serde_json would hold two copies of a whole string. A piece that is not valid is `None`.
fn pieces(json: &str) -> impl Iterator<Item = Option<Cow<'_, str>>> {
    let inside = json.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let mut rest = inside.filter(|inside| inside.len() > DECODED_AT_ONCE_BYTES).unwrap_or_default();
    let whole = rest.is_empty().then(|| decode(json));
    whole.into_iter().chain(std::iter::from_fn(move || {
        // No escape is longer than six bytes, so this cuts none, and parts no surrogate pair.
        let is_safe = |at: &usize| {
            rest.is_char_boundary(*at) && !rest.as_bytes()[at - 6..*at].contains(&b'\\')
        };
        let end = (DECODED_AT_ONCE_BYTES..rest.len()).find(is_safe).unwrap_or(rest.len());
        let piece;
        (piece, rest) = rest.split_at(end);
        (end > 0).then(|| Some(decode(&format!("\"{piece}\""))?.into_owned().into()))
    }))
}

fn decode(json: &str) -> Option<Cow<'_, str>> {
    serde_json::from_str::<Lossy>(json).ok().map(|lossy| lossy.0)
}

/// The elements of an array, as JSON text.
pub fn elements(json: &str) -> Option<Vec<&str>> {
    let elements: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    Some(elements.into_iter().map(RawValue::get).collect())
}

/// The elements of an array of objects.
pub fn objects(json: &str) -> Option<Vec<Object<'_>>> {
    serde_json::from_str(json).ok()
}

pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// An array of values that are JSON already.
pub fn array(elements: impl IntoIterator<Item = impl ToString>) -> String {
    let elements: Vec<String> = elements.into_iter().map(|element| element.to_string()).collect();
    format!("[{}]", elements.join(","))
}

struct Lossy<'a>(Cow<'a, str>);

impl<'de> Deserialize<'de> for Lossy<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;
        impl<'de> Visitor<'de> for Text {
            type Value = Lossy<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_borrowed_bytes<E: de::Error>(self, bytes: &'de [u8]) -> Result<Lossy<'de>, E> {
                Ok(Lossy(UTF_8.decode_without_bom_handling(bytes).0))
            }

            fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Lossy<'de>, E> {
                Ok(Lossy(UTF_8.decode_without_bom_handling(bytes).0.into_owned().into()))
            }
        }
        deserializer.deserialize_bytes(Text)
    }
}

pub const CONTENT_TYPE: &str = "application/json";
const DECODED_AT_ONCE_BYTES: usize = 64 << 10;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_string_decodes_as_a_whole_does_wherever_its_escapes_stand() {
        let escapes = r#"\ud83d\ude80\\\"語\n\ud83d plain text"#;
        for lead in DECODED_AT_ONCE_BYTES - escapes.len()..=DECODED_AT_ONCE_BYTES {
            let json = format!("\"{}{escapes}{escapes}\"", "x".repeat(lead));
            assert!(decode(&json).is_some() && text(&json) == decode(&json), "{lead}");
            assert_eq!(text(&format!("{json} \"more\"")), None);
        }
    }
}

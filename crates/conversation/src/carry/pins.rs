//! The words that the user has pinned to a session, and the text in which the model gets them.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::markup::{PIN, PINS, escape};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Pins {
    list: Vec<Pin>,
    /// The last number that was given out. No number is used twice, so that `unpin 2` is never
    /// applied to another pin than the user has seen.
    last_number: u32,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Pin {
    pub number: u32,
    pub text: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refused {
    #[error("there is nothing to pin: give the text that the model is to keep")]
    Empty,
    #[error(
        "a session's pins may have {MAX_CHARS} characters together, in up to {MAX_PINS} pins: \
         shorten this one, or unpin another"
    )]
    TooLong,
    #[error("this session has no pin {0}; `pauseless pins` lists them")]
    Unknown(u32),
}

impl Pins {
    pub fn list(&self) -> &[Pin] {
        &self.list
    }

    /// Adds a pin unless the same text is pinned already, and returns its number.
    pub fn add(&mut self, text: &str) -> Result<u32, Refused> {
        let text = text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n");
        if text.is_empty() {
            return Err(Refused::Empty);
        }
        if let Some(same) = self.list.iter().find(|pin| pin.text == text) {
            return Ok(same.number);
        }
        // The clients measure a hook's output in UTF-16, after escaping.
        let texts = self.list.iter().map(|pin| &pin.text).chain([&text]);
        let chars: usize = texts.map(|text| escape(text).encode_utf16().count()).sum();
        if chars > MAX_CHARS || self.list.len() == MAX_PINS {
            return Err(Refused::TooLong);
        }
        self.last_number += 1;
        self.list.push(Pin { number: self.last_number, text });
        Ok(self.last_number)
    }

    /// Removes the pin with this number, or all pins for `None`. Returns those that were removed.
    pub fn remove(&mut self, number: Option<u32>) -> Result<Vec<Pin>, Refused> {
        let is_meant = |pin: &mut Pin| number.is_none_or(|number| pin.number == number);
        let removed: Vec<_> = self.list.extract_if(.., is_meant).collect();
        number.filter(|_| removed.is_empty()).map_or(Ok(removed), |it| Err(Refused::Unknown(it)))
    }

    /// Adds a parent's pins to its fork's, as far as they fit.
    pub fn inherit(&mut self, parents: &Self) {
        match self.last_number {
            0 => self.clone_from(parents),
            _ => parents.list.iter().for_each(|pin| _ = self.add(&pin.text)),
        }
    }

    /// The text for the model. It is empty if the session has never had a pin. Otherwise the history
    /// may hold an older list, so even an empty list has to be stated.
    pub fn write(&self) -> String {
        if self.last_number == 0 {
            return String::new();
        }
        let legend = if self.list.is_empty() { NONE } else { LEGEND };
        let pin = |pin: &Pin| format!("<{PIN}>{}</{PIN}>\n", escape(&pin.text));
        let pins: String = self.list.iter().map(pin).collect();
        format!("<{PINS}>\n{legend}\n{pins}</{PINS}>\n")
    }
}

/// Removes the lists that [`Pins::write`] has written from `text`, since a newer one is restated.
pub fn without_pins(text: &str) -> Cow<'_, str> {
    let (open, close) = (format!("<{PINS}>"), format!("</{PINS}>"));
    let parts = text.split_once(&open);
    match parts.and_then(|(before, rest)| Some((before, rest.split_once(&close)?.1))) {
        Some((before, after)) => {
            [before, after.strip_prefix('\n').unwrap_or(after)].concat().into()
        }
        None => text.into(),
    }
}

/// The pins come with every prompt, and share one hook's output with other text.
const MAX_CHARS: usize = 4_000;
const MAX_PINS: usize = 40;
const LEGEND: &str = "The user has pinned these words of their own. They override any summary, \
    replace any earlier list of pins, and need no reply.";
const NONE: &str = "The user has removed all pins.";

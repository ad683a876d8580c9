//! A reply from the Anthropic API under a second key. It needs no mending, and keeps its thinking
//! and its safety verdicts. It is read only to tell a whole reply from a broken one.

use wire::json::Object;

use super::{Broken, failure};

#[derive(Default)]
pub(super) struct Passage {
    pub ready: String,
    pub finished: bool,
}

impl Passage {
    pub fn take(&mut self, data: &str) -> Result<(), Broken> {
        let kind =
            Object::parse(data).and_then(|event| event.text("type")).ok_or(Broken::Garbled)?;
        match &*kind {
            "error" => return Err(failure::said(data)),
            "message" => self.ready += data,
            _ => {
                self.ready.extend(["event: ", &kind, "\ndata: ", &data.replace('\n', " "), "\n\n"])
            }
        }
        self.finished |= matches!(&*kind, "message" | "message_stop");
        Ok(())
    }
}

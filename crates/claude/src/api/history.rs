//! A history's messages, as those of the Messages API.

use std::time::Duration;

use conversation::History;
use wire::json::Object;

use super::carry::Outline;
use super::message::{Message, Role};

/// What is noted of each message beyond the fields of [`conversation::Item`].
pub(crate) struct Detail {
    /// The message's cache markers, as JSON.
    pub markers: Vec<String>,
    pub outline: Outline,
}

/// Methods for a history whose messages [`Messages`](super::Messages) has read.
pub(crate) trait MessagesHistory {
    fn message(&self, index: usize) -> Message<'_>;

    fn detail(&self, index: usize) -> &Detail;

    /// The client's newest cache marker among the messages.
    fn marker(&self) -> Option<&str>;

    /// How long the messages are cached. `None` if they are not.
    fn cache_ttl(&self) -> Option<Duration>;

    fn last_user_message(&self) -> Option<Message<'_>>;

    /// Whether the last user message is known, without parsing it, to be tool results alone.
    fn ends_with_plain_results(&self) -> bool;
}

impl MessagesHistory for History {
    fn message(&self, index: usize) -> Message<'_> {
        let message = self.request().message(index).and_then(Message::parse);
        message.expect("every message was parsed when the history was read")
    }

    fn detail(&self, index: usize) -> &Detail {
        self.items()[index].detail.downcast_ref().expect("a dialect gets only its own histories")
    }

    fn marker(&self) -> Option<&str> {
        let mut newest_first = (0..self.message_count()).rev();
        newest_first.find_map(|index| self.detail(index).markers.last()).map(String::as_str)
    }

    fn cache_ttl(&self) -> Option<Duration> {
        let marker = self.marker().or(self.request().field("cache_control"))?;
        let ttl = Object::parse(marker).and_then(|marker| marker.text("ttl"));
        Some(Duration::from_mins(if ttl.as_deref() == Some("1h") { 60 } else { 5 }))
    }

    fn last_user_message(&self) -> Option<Message<'_>> {
        Some(self.message(last_user_index(self)?))
    }

    fn ends_with_plain_results(&self) -> bool {
        let outline = last_user_index(self).map(|index| &self.detail(index).outline);
        matches!(outline, Some(Outline::PlainResults(ids)) if !ids.is_empty())
    }
}

fn last_user_index(history: &History) -> Option<usize> {
    history.items().iter().rposition(|item| item.role == Role::User)
}

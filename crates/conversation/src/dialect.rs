//! The trait for one client's conventions on top of its API.

use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Response};

use crate::carry::dialogue::Dialogue;
use crate::view::{Carry, InsertedMessages, Summary};
use crate::{Api, Class, ConversationId, History, Role, Workspace, carry};

/// How one client uses its [`Api`]: how it names itself and its conversations, what its requests are
/// for, and what must be carried past a summary. A new client on a known API implements only this.
///
/// An implementation has no state and does no I/O. The default bodies assume nothing about the
/// client, and are enough for summaries to work.
pub trait Dialect: Sync {
    fn spec(&self) -> &'static Spec;

    fn api(&self) -> &'static dyn Api {
        self.spec().api
    }

    // Identity

    /// Whether the headers show that this client has sent the request.
    fn is_sender(&self, headers: &HeaderMap) -> bool;

    /// The conversation that the headers name. It is needed before the body is read, so that the
    /// body can share memory with the conversation's last request.
    fn conversation_id(&self, headers: &HeaderMap) -> Option<ConversationId>;

    /// Derives the conversation from the body, for a request whose headers name none.
    fn infer_conversation_id(&self, history: &History) -> ConversationId {
        ConversationId::main(format!("{:?}", history.root()))
    }

    /// Whether this is a side request whose headers name a throwaway conversation. The gateway then
    /// counts it to the client's latest session in the same working folder.
    fn is_detached(&self, _: &HeaderMap) -> bool {
        false
    }

    /// The working folders that the request names to the model. This may scan the whole body.
    fn working_folders(&self, _: &History) -> Vec<PathBuf> {
        Vec::new()
    }

    /// The first thing that the user typed, from which a session gets its title.
    fn first_prompt(&self, history: &History) -> Option<String> {
        let first = (0..history.message_count()).find(|it| history.role(*it) == Role::User)?;
        Some(history.text(first))
    }

    // Class

    /// Tells what the request is for. Only a [`Class::Step`] leads to a summary.
    fn classify(&self, headers: &HeaderMap, history: &History) -> Class;

    /// Whether the client has started this compaction because its context reached its limit, and
    /// not on the user's command or after an error.
    fn is_auto_compaction(&self, _: &HeaderMap) -> bool {
        false
    }

    // Carried state

    /// Writes the messages that replace the first `cut` of the history: the summary and the carried
    /// state. They may use the summary's signed block only if `signed` is true.
    fn inserted_messages(
        &self,
        history: &History,
        cut: usize,
        summary: &Summary,
        _signed: bool,
        carry: &Carry,
    ) -> InsertedMessages {
        carry::plain::inserted_messages(history, cut, summary, carry)
    }

    /// The dialogue from which [`inserted_messages`](Self::inserted_messages) restates a part. Its
    /// size decides how much room the earlier findings can get.
    fn dialogue(&self, history: &History, _: &Carry) -> Dialogue {
        carry::plain::dialogue(history)
    }

    /// What the project's instruction files, such as AGENTS.md, ask of summaries.
    fn project_instructions(&self, _: &History, _: Option<&Workspace>) -> String {
        String::new()
    }

    // What fills the context

    /// The instruction files that the client has put into this text, each with its name and the
    /// bytes that it takes there.
    fn instruction_files(&self, _text: &str) -> Vec<(String, usize)> {
        Vec::new()
    }

    /// A remark for `pauseless context` on why the client's own figures differ from ours.
    fn context_remark(&self) -> Option<&'static str> {
        None
    }

    // The archive

    /// The words by which the model is told of the tool that searches the archive.
    fn recall_tool(&self) -> &'static str {
        "the pauseless recall tool"
    }

    /// Returns what is left of a text without the client's boilerplate, such as its reminders and
    /// its lists of skills. That text is the same in every session, and would crowd out real hits.
    /// `position` is the text's place among the [parts](History::parts) of message `index`.
    fn without_boilerplate<'t>(
        &self,
        _: &History,
        (_index, _position): (usize, usize),
        text: &'t str,
    ) -> Cow<'t, str> {
        text.into()
    }

    // The client's own compaction

    /// Changes an event's data so that the client believes its context to be full, and compacts.
    /// Returns `None` for an event that does not tell the client the size of its context.
    fn with_full_context(&self, _data: &str) -> Option<String> {
        None
    }

    /// Writes the reply to the client's own request for a summary: our summary, and then the messages
    /// in `tail` word for word. Returns `None` unless [`Spec::takes_our_summary`] is true.
    fn answer_compaction(
        &self,
        _: &History,
        _: &Summary,
        _tail: Range<usize>,
        _: &Carry,
    ) -> Option<Response<Bytes>> {
        None
    }

    /// The text that our hook adds to the context after the client's own compaction. The user's
    /// pins follow it in the same output.
    fn words_for_hook(&self, _: &History, _: &Carry) -> String {
        carry::RECALL.to_owned()
    }
}

/// The constants of a [`Dialect`].
pub struct Spec {
    pub api: &'static dyn Api,
    /// The client's name in `--agent` and in stored records.
    pub client_id: &'static str,
    /// The client's name in texts for the user.
    pub client_name: &'static str,
    /// A request to this API that no other client has [sent](Dialect::is_sender) is treated as this
    /// client's. This is true for one client of each API.
    pub takes_unknown_senders: bool,
    /// The client compacts when its context comes within this many tokens of the window.
    pub reserve_tokens: u64,
    /// The client compacts when its context reaches this fraction of the window.
    pub max_fill: f64,
    /// The window that the client assumes for a model that is not listed.
    pub default_window_tokens: u64,
    /// The window that a model is taken to have once it has served more than its listed one.
    /// `None` if the client keeps to the listed window even where the API accepts more.
    pub long_window_tokens: Option<u64>,
    /// The smallest context that gets an idle summary, unless the user has set another size.
    pub idle_floor_tokens: Option<u64>,
    /// A compaction after a silence of this length is one that the client makes because it is idle.
    /// `None` if the client never compacts for that reason.
    pub idle_compaction_silence: Option<Duration>,
    /// The hook that reports the client's own compaction comes only with the client's next turn.
    pub reports_compaction_late: bool,
    /// The most UTF-16 code units of context for the model that one call of a hook may return.
    pub max_hook_output_chars: usize,
    /// The client's own compaction can be [answered](Dialect::answer_compaction) from our summary.
    pub takes_our_summary: bool,
    /// The client compacts and goes on after [`Api::too_long`]. If this is false, that error fails
    /// its turn, so the gateway makes it compact earlier [by a reply](Dialect::with_full_context).
    pub compacts_when_too_long: bool,
    /// The client accepts the opening events of a second reply in the same stream. The gateway then
    /// need not hold back the opening of a reply that may yet be rejected.
    pub takes_second_opening: bool,
    /// The headers that the gateway adds to a reply whose request went upstream with a summary.
    pub swapped_reply_headers: &'static [(&'static str, &'static str)],
}

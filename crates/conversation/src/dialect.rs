//! The seam between the gateway and one client's use of one API.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Method, Response, StatusCode};
use wire::Pieces;

use crate::quota::{Allowance, Exhausted, Gauge};
use crate::view::{Carry, InsertedMessages, Summary, ViewedRequest};
use crate::{
    ApiError, ConversationId, Endpoint, Excess, History, Item, Part, Reply, RequestInfo, Unusable,
    Workspace, summary,
};

/// How one client talks to its API. The gateway and the engine know a client only by this trait.
///
/// A dialect has no state and does no I/O. It never translates: what it writes is made of slices of
/// the client's own request.
pub trait Dialect: Sync {
    fn spec(&self) -> &'static Spec;

    // Reading a request

    /// Where a request to the gateway's base URL goes, if it is this client's. `target` has the
    /// query. The first client is asked last, and takes all that is left.
    fn claim<'a>(&self, target: &'a str, headers: &HeaderMap) -> Option<Claim<'a>>;

    /// Whether a key or a token has a form that only this API's vendor gives out.
    fn issued(&self, credential: &str) -> bool;

    /// `None` for a request that holds no history of this dialect's. `path` has no query.
    fn endpoint(&self, method: &Method, path: &str) -> Option<Endpoint>;

    /// The conversation that the headers name, which is known before the body is read.
    fn conversation_id(&self, headers: &HeaderMap) -> Option<ConversationId>;

    /// The conversation of a request whose headers name none.
    fn infer_conversation_id(&self, history: &History) -> ConversationId;

    /// Reads one message. It is called once for each message that is new to a conversation.
    fn read_item(&self, json: &str) -> Option<Arc<Item>>;

    /// For a request that holds only a part of its history: the error on which the client sends
    /// the whole.
    fn decline(&self, history: &History) -> Option<ApiError>;

    fn describe(&self, endpoint: Endpoint, headers: &HeaderMap, history: &History) -> RequestInfo;

    /// Changes when the model, the system prompt or the tools do, and the cache is lost with them.
    fn prefix_hash(&self, history: &History) -> u64;

    /// The working folders that the request names to the model. It scans the whole body.
    fn working_folders(&self, history: &History) -> Vec<PathBuf>;

    /// The first thing that the user typed.
    fn first_prompt(&self, history: &History) -> Option<String>;

    /// Whether the client has replaced what came before with a summary of its own.
    fn continues_a_summary(&self, history: &History) -> bool;

    /// What a message is made of, apart from the client's own request for a summary.
    fn parts<'a>(&self, json: &'a str) -> Vec<Part<'a>>;

    /// Whether `stored`, which has the role and the text of each message, was rendered from these
    /// messages. Version 0.1 kept no digest that could tell.
    fn is_archived_as(
        &self,
        history: &History,
        messages: Range<usize>,
        stored: &[(&str, &str)],
    ) -> bool;

    // Writing a view

    /// The messages that stand in place of the first `cut`: the summary and the carried state. They
    /// are signed if `signed` asks for that and the summary has a block.
    fn inserted_messages(
        &self,
        history: &History,
        cut: usize,
        summary: &Summary,
        signed: bool,
        carry: &Carry,
    ) -> InsertedMessages;

    /// A message without its thinking. `None` if the message is to be left out with it.
    fn without_thinking(&self, json: &str) -> Option<Bytes>;

    // Writing a request

    /// The client's request, in a view.
    fn forward_request(&self, request: ViewedRequest<'_>) -> Outbound;

    /// A request for a summary of the view, changed so little that the prompt cache serves it.
    fn summary_request(&self, request: ViewedRequest<'_>, ask: SummaryRequest<'_>) -> Outbound;

    /// A request that only reads the cache, and so renews it. `None` if the API allows none.
    fn keep_warm_request(
        &self,
        request: ViewedRequest<'_>,
        drop_optional_fields: bool,
    ) -> Option<Outbound>;

    /// Whether the model answers the [`keep_warm_request`](Self::keep_warm_request) that is made
    /// from a request with these headers. Otherwise any output shows that the server ignored it.
    fn answers_keep_warm(&self, headers: &HeaderMap) -> bool;

    /// The client's request in a view, allowing the least output that the API does.
    fn probe_request(&self, request: ViewedRequest<'_>) -> Outbound;

    // Reading a reply

    /// Adds one event's data, or the whole body of a reply that is not streamed, to `reply`.
    fn read_event(&self, data: &[u8], reply: &mut Reply);

    /// The summary in the reply to a [`summary_request`](Self::summary_request).
    fn read_summary(&self, reply: &Reply, signed: bool) -> Result<Summary, Unusable>;

    /// `body` is decoded already.
    fn read_error(&self, status: StatusCode, body: &[u8]) -> ApiError;

    /// The same for the data of an event that reports an error.
    fn read_error_event(&self, data: &[u8]) -> ApiError;

    /// `None` if the reply has none of a subscription's headers.
    fn read_allowance(&self, headers: &HeaderMap) -> Option<Allowance>;

    /// Each of a subscription's limits.
    fn read_gauges(&self, headers: &HeaderMap) -> Vec<Gauge>;

    /// What is used up, if that is why the request was refused.
    fn read_exhausted(&self, headers: &HeaderMap, error: &ApiError) -> Option<Exhausted>;

    // Answering the client

    fn error_response(&self, error: &ApiError) -> Response<Bytes>;

    /// The error as an event, for a stream whose status has been sent.
    fn error_event(&self, error: &ApiError) -> Bytes;

    /// The error on which the client compacts its own history.
    fn too_long(&self, excess: Excess) -> ApiError;

    /// An event's data, changed so that the client takes its context for full, and compacts. `None`
    /// for an event that does not tell the client its context.
    fn with_full_context(&self, _data: &str) -> Option<String> {
        None
    }

    /// The reply to the client's own request for a summary: `summary`, and then the messages in
    /// `tail` word for word. `None` if the client takes only what its API has made.
    fn answer_compaction(
        &self,
        history: &History,
        summary: &str,
        tail: Range<usize>,
        carry: &Carry,
    ) -> Option<Response<Bytes>>;

    /// The dialogue, for a hook to bring back after the client's own compaction.
    fn words_for_hook(&self, history: &History, carry: &Carry) -> String;
}

/// A dialect's constants.
#[derive(Debug)]
pub struct Spec {
    /// The client, as `--agent` and stored records name it.
    pub client_id: &'static str,
    /// The client, as its users call it.
    pub client_name: &'static str,
    pub fields: Fields,
    /// The headers that may hold a credential.
    pub credential_headers: &'static [&'static str],
    /// An event that says nothing, and keeps the client waiting.
    pub ping: &'static [u8],
    /// The client compacts by itself when its context comes this close to the window.
    pub reserve_tokens: u64,
    /// It also does at this fraction of the window.
    pub max_fill: f64,
    /// The window that it assumes for a model that is not listed.
    pub default_window_tokens: u64,
    /// The window that a model is taken to have once it has served more than its listed one.
    /// `None` if the client keeps to the listed one, although the API takes more.
    pub long_window_tokens: Option<u64>,
    /// The smallest context that gets an idle summary, unless the user has set another.
    pub idle_floor_tokens: Option<u64>,
    /// A summary can be asked for in the signed form.
    pub signs_summaries: bool,
    /// Its own compaction can be [answered](Dialect::answer_compaction) from a summary of ours.
    pub takes_our_summary: bool,
    /// The client compacts and goes on after [`Dialect::too_long`]. Otherwise its turn fails, and it is
    /// made to compact [by a reply](Dialect::with_full_context).
    pub compacts_when_too_long: bool,
    /// The API leaves out thinking whose history has changed, and does not reject it.
    pub ignores_stale_thinking: bool,
    /// The client takes the opening events of a second reply in one stream, so those of a reply that
    /// may yet be rejected need not be held back.
    pub takes_second_opening: bool,
    /// The hosts of the vendor's own API.
    pub vendor_hosts: &'static [&'static str],
    /// The header in which the API names the backend that has a turn's cache, and gets that back.
    pub turn_header: Option<&'static str>,
    /// Added to the reply to a request that had a summary swapped in.
    pub swapped_reply_headers: &'static [(&'static str, &'static str)],
    /// The most bytes that the API takes in a request.
    pub max_request_bytes: u64,
    /// The same for images and documents, with a model that has the long window and with any other.
    pub max_media_items: u32,
    pub max_media_items_short_window: u32,
    /// What users call a subscription.
    pub plan_name: &'static str,
    /// Nobody has measured what tokens take of it, so they are weighted as the API prices them.
    pub plan_at_api_rates: bool,
    /// The names of the [gauges](Dialect::read_gauges) of a subscription's two limits.
    pub five_hour_gauge: &'static str,
    pub weekly_gauge: &'static str,
    /// The longest focus that a request for a summary can hold.
    pub max_focus_chars: usize,
}

/// Where a request goes.
pub struct Claim<'a> {
    pub service: Service,
    /// What is appended to that service's URL.
    pub target: &'a str,
    /// False if only its path or the form of its key suggests whose it is.
    pub is_certain: bool,
}

/// One of the URLs of an upstream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Anthropic,
    OpenAi,
    ChatGpt,
}

/// The names of a request's top-level fields.
#[derive(Debug)]
pub struct Fields {
    pub messages: &'static str,
    pub model: &'static str,
    pub system: &'static str,
    pub tools: &'static str,
    /// Those that the API ties to the very body that the client wrote. No rewrite has them.
    pub body_bound: &'static [&'static str],
}

/// How to ask for a summary.
#[derive(Clone, Copy, Debug, Default)]
pub struct SummaryRequest<'a> {
    /// Ask for the API's own compaction, and not for an ordinary reply.
    pub signed: bool,
    /// What the user wants it to dwell on.
    pub focus: Option<&'a str>,
    /// The setting `compaction.instructions`.
    pub standing_instructions: &'a str,
    /// What the user's hooks have printed for it.
    pub hook_instructions: &'a str,
    /// For the project's own instructions for summaries, as they are now.
    pub workspace: Option<&'a Workspace>,
    /// Leave out media, and the middle of every text with more bytes than this.
    pub clip_bytes: Option<usize>,
    /// Leave out the [optional fields](RequestInfo::has_optional_fields).
    pub drop_optional_fields: bool,
    /// The tools that the model called when it was last asked for text. Each call is refused, and
    /// the summary asked for again.
    pub refused_calls: &'a [String],
    /// Put a reply before the instructions, for a chat template whose roles must alternate.
    pub alternate_roles: bool,
    pub length: summary::Length,
}

/// A request that is ready to go upstream, to the path of the one that it was made from.
pub struct Outbound {
    pub headers: HeaderMap,
    pub body: Pieces,
}

//! Writing one summary, in the best form that the upstream takes, and storing its checkpoint.

use std::sync::Arc;

use config::compaction::{Form, Trigger};
use conversation::view::Summary;
use conversation::{ApiError, BYTES_PER_TOKEN, Cause, Digest, Reply, SummaryRequest, Unusable};
use engine::catalog::{Checkpoint, Reason, Source, State as Standing};
use engine::cost::Usage;
use engine::ladder::Choice;
use engine::lessons::Lesson;
use store::ledger::{Entry, Kind};
use tokio::sync::watch;

use crate::messages::{Call, Rewrite};
use crate::state::Conversation;
use crate::{Gateway, blocking};

/// What to summarise: the first `count` messages of a request, in the view that it was sent in.
pub struct Order {
    pub call: Arc<Call>,
    pub view: Rewrite,
    pub count: usize,
    pub cut: Cut,
    pub tokens: u64,
    pub trigger: Trigger,
    pub focus: Option<String>,
    /// The cache should serve it.
    pub warm: bool,
    /// A request cannot go on without it, so it is installed however little it saves.
    pub forced: bool,
}

pub enum Cut {
    /// A turn of the request's history.
    AtTurn,
    /// The request's own reply, which may still be arriving.
    AtReply(watch::Receiver<Option<Digest>>),
}

pub struct Written {
    pub checkpoint: Arc<Checkpoint>,
    pub read_cache: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The upstream's own words may quote the conversation, and are left out.
    #[error("the request drew a {}{}", .0.status.as_u16(), advice(.0))]
    Rejected(ApiError),
    #[error(transparent)]
    Unusable(#[from] Unusable),
    #[error("it would save too little")]
    SavesLittle,
    #[error("the reply that it ends with broke off")]
    ReplyBrokeOff,
    #[error("{0}")]
    Storage(store::Fault),
}

/// How one try asks.
struct Asking {
    view: Rewrite,
    signed: bool,
    /// Without media, and with no text longer than this.
    lightened: Option<usize>,
    safeguards: bool,
}

impl Gateway {
    pub(crate) async fn write_summary(
        &self,
        conversation: &Conversation,
        order: &Order,
    ) -> Result<Written, Failure> {
        let asked = async {
            let _slot = self.summary_slots.acquire().await;
            self.ask(conversation, order).await
        };
        let source = async {
            let reply = match &order.cut {
                Cut::AtTurn => None,
                Cut::AtReply(reply) => {
                    reply.clone().wait_for(Option::is_some).await.ok().and_then(|it| *it)
                }
            };
            Source::new(&order.call.history, order.count, reply).ok_or(Failure::ReplyBrokeOff)
        };
        let (source, (asking, summary, usage)) = tokio::try_join!(source, asked)?;
        let read_cache = usage.cache_read >= usage.context() / 2;
        let unchanged = asking.view.serial() == order.view.serial() && asking.lightened.is_none();
        if order.warm && unchanged && !read_cache {
            let lesson = Lesson::MissedCache { signed: asking.signed };
            if self.accounts.lessons(order.call.account).learn(lesson, self.now()) && asking.signed
            {
                self.note(
                    conversation,
                    "the signed summary did not read the cache, so the next is asked for as text",
                );
            }
        }

        let (call, count, budget, text) =
            (order.call.clone(), order.count, self.budget(&order.call), summary.clone());
        let lead = blocking(move || {
            call.dialect().script(&call.history, count, &text, false, &budget).weight()
        })
        .await;
        if !order.forced && order.saves_little(lead) {
            return Err(Failure::SavesLittle);
        }
        let storage = self.storage.clone();
        let checkpoint = Arc::new(Checkpoint {
            key: source.key(),
            source,
            serial: storage.catalog.lock().next_serial(),
            made_under: (unchanged && order.view.layout().place <= count)
                .then(|| order.view.serial()),
            signed: summary.block.is_some(),
            state: if order.trigger == Trigger::Idle { Standing::Held } else { Standing::Active },
            trigger: order.trigger,
            created: self.now(),
            covered_tokens: order.tokens,
            lead_tokens: lead / BYTES_PER_TOKEN,
            dollars: self.model(&order.call).prices.map(|prices| usage.dollars(&prices)),
        });
        let (database, session, head) =
            (storage.clone(), conversation.id.session.clone(), checkpoint.clone());
        let store = move || database.add_checkpoint(&session, head, &summary);
        blocking(store).await.map_err(Failure::Storage)?;
        self.archive(conversation, &order.call, count);
        Ok(Written { checkpoint, read_cache })
    }

    /// Asks until there is a summary, or nothing plainer is left to try.
    async fn ask(
        &self,
        conversation: &Conversation,
        order: &Order,
    ) -> Result<(Asking, Summary, Usage), Failure> {
        let call = &order.call;
        let signed = self.settings.get().compaction.form == Form::Auto
            && !call.is_translated()
            && !std::mem::take(&mut conversation.lock().try_text)
            && self.accounts.lessons(call.account).asks_signed(self.now());
        let safeguards = call.info.has_optional_fields;
        let mut asking = Asking { view: order.view.clone(), signed, lightened: None, safeguards };
        let mut signed_rejected = false;
        loop {
            let error = match self.send_summary_request(conversation, order, &asking).await {
                // An upstream that ignores the parameter just goes on with the conversation.
                Ok(reply) if asking.signed && reply.ignored_compaction() => {
                    (asking.signed, signed_rejected) = (false, true);
                    continue;
                }
                Ok(reply) => {
                    let summary = call.dialect().read_summary(&reply, asking.signed);
                    conversation.lock().try_text = asking.signed && summary.is_err();
                    let summary = summary?;
                    if signed_rejected
                        && asking.lightened.is_none()
                        && self
                            .accounts
                            .lessons(call.account)
                            .learn(Lesson::SignedRejected, self.now())
                    {
                        self.note(
                            conversation,
                            "the upstream offers no signed summaries, so they are written as text",
                        );
                    }
                    return Ok((asking, summary, call.usage(reply.usage.unwrap_or_default())));
                }
                Err(error) => error,
            };
            let cause = error.cause;
            let has_media = call.history.media_count(asking.view.layout().cut..order.count) > 0;
            let plain_view = asking.view.serial() != order.view.serial();
            match cause {
                Cause::Compaction | Cause::Invalid if asking.safeguards => {
                    asking.safeguards = false
                }
                Cause::Compaction | Cause::Invalid if asking.signed => {
                    (asking.signed, signed_rejected) = (false, error.status.is_client_error());
                }
                Cause::Thinking | Cause::Compaction if !plain_view => {
                    let choice = Choice::text(order.view.base().cloned(), Reason::Swap);
                    asking.view = self.draft(call, choice).await.ok_or(Failure::Rejected(error))?;
                }
                Cause::Invalid | Cause::TooLarge if has_media && asking.lightened.is_none() => {
                    asking.lightened = Some(usize::MAX);
                }
                Cause::TooLong(_) | Cause::TooLarge
                    if asking.lightened.is_none_or(|it| it > MIN_CLIP_BYTES) =>
                {
                    let window = self.model(call).window as usize;
                    asking.lightened =
                        Some(asking.lightened.map_or(window, |it| window.min(it / 8)));
                }
                _ => {
                    // Some upstreams fail in this way on a parameter that they do not know.
                    if asking.signed && cause == Cause::Service && !error.is_transient() {
                        self.accounts.lessons(call.account).learn(Lesson::SignedFailed, self.now());
                    }
                    if cause == Cause::Invalid {
                        self.learn_of_refusal(conversation, call, Lesson::Refused);
                    }
                    return Err(Failure::Rejected(error));
                }
            }
        }
    }

    async fn send_summary_request(
        &self,
        conversation: &Conversation,
        order: &Order,
        asking: &Asking,
    ) -> Result<Reply, ApiError> {
        let (call, view, count, focus) =
            (order.call.clone(), asking.view.clone(), order.count, order.focus.clone());
        let Asking { signed, lightened, safeguards, .. } = *asking;
        let request = blocking(move || {
            let ask = SummaryRequest {
                signed,
                focus: focus.as_deref(),
                clip_bytes: lightened,
                drop_optional_fields: !safeguards,
                refused_calls: &[],
                ..SummaryRequest::default()
            };
            call.dialect().summary_request(view.of(&call, count), ask)
        })
        .await;
        let entry = Entry { kind: Kind::Summary, trigger: Some(order.trigger), ..Entry::default() };
        self.send_own(conversation, &order.call, request, entry).await
    }
}

impl Order {
    /// Whether a lead of this weight is nearly as large as what it replaces, in bytes and in tokens.
    fn saves_little(&self, lead: u64) -> bool {
        let history = &self.call.history;
        let tokens = self.tokens.saturating_sub(history.head_weight() / BYTES_PER_TOKEN);
        let replaced = self.view.bytes(history, self.count).max(tokens * BYTES_PER_TOKEN);
        lead > if self.trigger == Trigger::Manual { replaced } else { replaced / 5 * 4 }
    }
}

fn advice(error: &ApiError) -> &'static str {
    match error.cause {
        Cause::Unauthorized => ", so the next waits for Claude Code's next token",
        Cause::Limit => ", a limit",
        Cause::TooLong(_) | Cause::TooLarge => ", too long",
        _ => "",
    }
}

const MIN_CLIP_BYTES: usize = 4_000;

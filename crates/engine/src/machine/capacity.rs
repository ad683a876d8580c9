//! Measuring views against the upstream's limit, and dividing a history into pieces that fit it.

use conversation::{BYTES_PER_TOKEN, Cause, Turn};

use crate::catalog::Match;
use crate::history::HistoryIndex;
use crate::view::ResolvedView;

/// How a view starts: the messages that it replaces, and the bytes that it inserts for them.
#[derive(Clone, Copy)]
pub struct Start {
    pub cut: usize,
    pub inserted: u64,
}

impl Start {
    pub fn of_view(view: &ResolvedView) -> Self {
        Self { cut: view.layout().cut, inserted: view.inserted.weight() }
    }

    pub fn of_match(found: &Match) -> Self {
        Self { cut: found.cut, inserted: found.checkpoint.inserted_tokens * BYTES_PER_TOKEN }
    }
}

/// How much one request can hold, in tokens and in bytes. "The limit" is whichever binds first.
#[derive(Clone, Copy)]
pub struct Capacity {
    tokens_per_weight: f64,
    window: f64,
    max_bytes: f64,
}

impl Capacity {
    /// The capacity that the rejection of the view `rejected` has shown.
    pub fn new(
        history: &impl HistoryIndex,
        rejected: &ResolvedView,
        cause: Cause,
        window: u64,
        estimated_tokens: u64,
    ) -> Self {
        let weight = rejected.full_weight(history).max(1) as f64;
        let usual = 1.0 / BYTES_PER_TOKEN as f64;
        // Where the error names no size, the window is at most the size of what it refused.
        let window = match cause {
            Cause::TooLong(None) => window.min(estimated_tokens.max(1)),
            _ => window,
        };
        let (tokens_per_weight, max_bytes) = match cause {
            // An error that names only the window is read as one token over it, which is no count.
            Cause::TooLong(Some(excess)) if excess.tokens > excess.window + 1 => {
                (excess.tokens as f64 / weight, f64::INFINITY)
            }
            Cause::TooLong(_) => (estimated_tokens.max(window) as f64 / weight, f64::INFINITY),
            _ => (usual, rejected.bytes(history, history.message_count()) as f64),
        };
        Self { tokens_per_weight, window: window as f64, max_bytes }
    }

    /// The capacity that the known limits give, for a history that has not been rejected.
    pub fn of_limits(tokens_per_weight: f64, window: u64, max_bytes: u64) -> Self {
        Self { tokens_per_weight, window: window as f64, max_bytes: max_bytes as f64 }
    }

    pub fn window(&self) -> u64 {
        self.window as u64
    }

    /// Lowers the limit to the size of a piece, after such a piece has proved too long.
    pub fn shrink(&mut self) {
        self.window *= ROOMY;
        self.max_bytes *= ROOMY;
    }

    /// The estimated tokens of a view that begins with `start` and ends after `count` messages.
    pub fn tokens(&self, history: &impl HistoryIndex, start: Start, count: usize) -> u64 {
        let weight = history.head_weight() + start.inserted + history.weight(start.cut..count);
        (weight as f64 * self.tokens_per_weight) as u64
    }

    /// The size of a view of the first `count` messages, as a fraction of the limit.
    pub fn fullness(&self, history: &impl HistoryIndex, start: Start, count: usize) -> f64 {
        let bytes = start.inserted + history.bytes(start.cut..count);
        (self.tokens(history, start, count) as f64 / self.window).max(bytes as f64 / self.max_bytes)
    }

    /// The turn before which the next piece ends, and the estimated prompt tokens of all pieces that
    /// are needed to make the request fit. `None` if no piece of at most `max_tokens` would remove
    /// enough.
    pub fn next_piece(
        &self,
        history: &impl HistoryIndex,
        start: Start,
        max_tokens: u64,
    ) -> Option<(Turn, u64)> {
        let fullness = |count| self.fullness(history, start, count);
        let mut turns = history
            .content_turns()
            .filter(|turn| turn.start > start.cut && !history.is_mid_reply(turn.start));
        let first = turns.next()?;
        let size = piece_size(fullness(first.start)).min(max_tokens as f64 / self.window);
        let last = turns.take_while(|turn| fullness(turn.start) <= size).last().unwrap_or(first);

        // Each piece repeats what no summary removes.
        let floor = fullness(start.cut);
        let room = size.min(FULL) - floor;
        if room < MIN_PIECE {
            return None;
        }
        let pieces = ((fullness(history.message_count()) - FULL) / room).ceil().max(1.0);
        let later = (pieces - 1.0) * size.min(FULL) * self.window;
        Some((last, self.tokens(history, start, last.start).saturating_add(later as u64)))
    }

    /// Whether pieces with this many prompt tokens in all can make the request fit. `start` must
    /// insert as much as the summary is expected to.
    pub fn can_fit(&self, history: &impl HistoryIndex, start: Start, tokens: u64) -> bool {
        let removable = self.removable(history, start, tokens);
        self.fullness(history, start, history.message_count()) < FULL + removable
    }

    /// The first turn from which on pieces with this many prompt tokens in all leave room to go on
    /// in. The messages before that turn are replaced by `inserted` bytes.
    pub fn first_affordable_turn(
        &self,
        history: &impl HistoryIndex,
        after: Start,
        inserted: u64,
        tokens: u64,
    ) -> Option<Turn> {
        let mut turns = history
            .content_turns()
            .filter(|turn| turn.start > after.cut && !history.is_mid_reply(turn.start));
        turns.find(|turn| {
            let start = Start { cut: turn.start, inserted };
            let removable = self.removable(history, start, tokens);
            self.fullness(history, start, history.message_count()) < ROOMY + removable
        })
    }

    /// The share of the limit that pieces with this many prompt tokens in all are sure to remove. A
    /// piece repeats what no summary removes, and ends at a turn, so it is never quite full.
    fn removable(&self, history: &impl HistoryIndex, start: Start, tokens: u64) -> f64 {
        let (all, floor) = (tokens as f64 / self.window, self.fullness(history, start, start.cut));
        let of_piece = |size: f64| (size - floor).max(0.0) * 0.85;
        let size = piece_size(floor);
        (all / size).floor() * of_piece(size) + of_piece(all % size)
    }
}

/// The share of the limit that a piece takes, if the piece cannot be less than `least`. Where
/// `least` is most of the window, the piece also takes most of the room that is left. Otherwise
/// there would be a piece for each turn.
fn piece_size(least: f64) -> f64 {
    ROOMY.max(least + (FULL - least) * 0.75)
}

/// The share of the limit that leaves room for a summary's output and for the next steps.
pub const ROOMY: f64 = 0.75;
/// The share of the limit that leaves room only for the error of the estimate.
pub const FULL: f64 = 0.97;
/// A piece that would remove less of the limit than this is not worth its price.
const MIN_PIECE: f64 = 0.04;

//! Choosing how much of each entry of the dialogue fits the budget.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::voice::Voice;
use super::{Budget, CarriedText, Room, markup};

/// Divides the budget among the entries of a dialogue. `sizes` has the bytes that each entry gets.
pub(super) struct Shares<'a> {
    entries: &'a [CarriedText<Voice>],
    sizes: Vec<usize>,
    room: Room,
    /// The position of the newest entry of the user's that is cut short or left out.
    users_gap: Option<usize>,
    /// The model's newest prose keeps this many bytes, however much room the findings ask for.
    min_prose: usize,
}

impl<'a> Shares<'a> {
    pub fn allot(entries: &'a [CarriedText<Voice>], budget: Budget) -> Self {
        let (sizes, room) = (vec![0; entries.len()], Room(budget.words));
        let min_prose = budget.dialogue / 10;
        let mut shares = Self { entries, sizes, room, users_gap: None, min_prose };
        shares.allot_to_user();
        shares.room.0 += budget.dialogue - budget.words;
        shares.allot_to_model();
        let mut owed = budget.taken_from_prose;
        for (at, spare) in shares.spare_prose() {
            if owed > 0 {
                shares.sizes[at] -= spare;
                owed = owed.saturating_sub(spare);
            }
        }
        shares
    }

    pub fn size(&self, at: usize) -> usize {
        self.sizes[at]
    }

    pub fn has_users_gap(&self) -> bool {
        self.users_gap.is_some()
    }

    pub fn precedes_users_gap(&self, at: usize) -> bool {
        self.users_gap.is_some_and(|gap| at < gap)
    }

    pub fn spare_prose_bytes(&self) -> usize {
        self.spare_prose().into_iter().map(|(_, spare)| spare).sum()
    }

    /// The bytes that each entry of the model's could give up, oldest first.
    fn spare_prose(&self) -> Vec<(usize, usize)> {
        let (mut newer_bytes, mut spare) = (0, Vec::new());
        for at in self.newest(|voice| matches!(voice, Voice::Answer | Voice::Narration)) {
            if newer_bytes >= self.min_prose {
                let kept = if self.is_answered_briefly(at) { MIN_MODEL_EXCERPT_BYTES } else { 0 };
                spare.push((at, self.sizes[at].saturating_sub(kept)));
            }
            newer_bytes += self.sizes[at];
        }
        spare.reverse();
        spare
    }

    /// Keeps an unbroken run of the user's newest messages. An older message must not be kept in
    /// place of a newer one, which may have taken back a permission in it.
    fn allot_to_user(&mut self) {
        let (entries, budget) = (self.entries, self.room.0);
        let mut said = self.newest(Voice::is_users);
        // A repeated short message, such as "yes", answers another question and is kept. A repeated
        // long one is a second paste of the same text, and is dropped.
        let mut seen = HashSet::new();
        said.retain(|at| {
            let text = &entries[*at].text;
            text.len() <= MAX_SHORT_BYTES || seen.insert(text)
        });
        for (rank, at) in said.iter().enumerate() {
            // The newest message is the task at hand.
            self.grant([at], if rank == 0 { budget / 4 } else { MIN_USER_EXCERPT_BYTES });
            if self.sizes[*at] == 0 {
                break;
            }
        }
        self.share_the_rest(&said);
        self.users_gap = said.into_iter().find(|at| self.sizes[*at] < entries[*at].text.len());
    }

    /// Whether a short message of the user's follows the entry. Such a message means little without
    /// the question that it answers.
    fn is_answered_briefly(&self, at: usize) -> bool {
        self.entries.get(at + 1).is_some_and(|next| {
            next.about.is_users() && next.text.len() <= MAX_SHORT_BYTES && self.sizes[at + 1] > 0
        })
    }

    fn allot_to_model(&mut self) {
        let (entries, budget) = (self.entries, self.room.0);
        let mut answers = self.newest(|voice| matches!(voice, Voice::Answer | Voice::Delegated));
        self.grant(answers.iter().take(2), budget / 8);
        answers.sort_by_key(|at| Reverse(self.is_answered_briefly(*at)));
        self.grant(&answers, MIN_MODEL_EXCERPT_BYTES);
        let (long, short): (Vec<_>, Vec<_>) =
            (self.newest(|voice| voice == Voice::Narration).into_iter())
                .partition(|at| entries[*at].text.len() > MAX_SHORT_BYTES);
        self.grant(&long, MIN_MODEL_EXCERPT_BYTES);
        self.share_the_rest(&[answers, long].concat());
        self.grant(&short, MIN_MODEL_EXCERPT_BYTES);
    }

    /// The positions of the entries whose voice is wanted, newest first.
    fn newest(&self, is_wanted: impl Fn(Voice) -> bool) -> Vec<usize> {
        (0..self.entries.len()).rev().filter(|at| is_wanted(self.entries[*at].about)).collect()
    }

    /// Gives up to `size` bytes to each entry that has none, in order, while there is room.
    fn grant<'b>(&mut self, positions: impl IntoIterator<Item = &'b usize>, size: usize) {
        for &at in positions {
            let size = size.min(self.entries[at].text.len());
            let tags = if self.entries[at].about.is_users() { LONGER_TAGS_BYTES } else { 0 };
            if self.sizes[at] == 0 && self.room.take(size + tags) {
                self.sizes[at] = size;
            }
        }
    }

    /// Divides the remaining budget evenly among the entries that are cut short.
    fn share_the_rest(&mut self, positions: &[usize]) {
        let mut lacking: Vec<_> = (positions.iter().filter(|at| self.sizes[**at] > 0))
            .map(|&at| (self.entries[at].text.len() - self.sizes[at], at))
            .collect();
        lacking.sort_unstable();
        for (served, &(lack, at)) in lacking.iter().enumerate() {
            let share = lack.min(self.room.0 / (lacking.len() - served));
            self.sizes[at] += share;
            self.room.0 -= share;
        }
    }
}

/// The user's words have longer tags once they turn out to stand before a gap.
const LONGER_TAGS_BYTES: usize = 2 * (markup::UNCONFIRMED.len() - markup::USER.len());
const MAX_SHORT_BYTES: usize = 200;
/// The least that is kept of a long message. An excerpt has the start and the end, where a question
/// about pasted text usually stands.
const MIN_USER_EXCERPT_BYTES: usize = 800;
const MIN_MODEL_EXCERPT_BYTES: usize = 500;

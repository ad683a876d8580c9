//! Which summaries and views there are, and which of them a history matches.
//!
//! Both are keyed by the dialogue and not by the session. So they follow a resume or a fork, a
//! rewind falls back to the ones before it, and a subagent never meets its parent's.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use config::compaction::Trigger;
use conversation::view::Layout;
use conversation::{Digest, History};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// "A history that has this turn may be sent as a summary of what came before the turn's reply."
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Checkpoint {
    /// The turn's key, which covers the reply: a retry of the same request does not match.
    pub key: Digest,
    /// Orders checkpoints and views by when they were made.
    pub serial: u64,
    /// The view whose very bytes were summarised: [`RAW`] for none, and `None` for a request that
    /// had to be changed. Only on that view is the thinking in the tail still valid.
    pub made_under: Option<u64>,
    /// The summarised request's [`History::binding`].
    pub binding: Option<u64>,
    /// Whether it has a signed block.
    pub signed: bool,
    /// The images and documents that the summarised history had, sorted.
    pub media: Vec<u64>,
    pub state: State,
    pub trigger: Trigger,
    pub created: Timestamp,
    /// The context that it summarised.
    pub covered_tokens: u64,
    /// The summary and the carried state together.
    pub lead_tokens: u64,
    pub dollars: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Swapped in at the next request that matches.
    Active,
    /// Written while idle, for a user who returns after the cache has expired.
    Held,
    /// Passed over. Only a request that would not fit without it gets it.
    Declined,
}

/// "From the request that ended here on, the history is sent like this." Branches that repeat a
/// request may each have their own at one place.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct View {
    pub place: Digest,
    /// What it is stored under, if that is not its place.
    pub key: Option<Digest>,
    pub serial: u64,
    /// `None` for the full history.
    pub checkpoint: Option<Digest>,
    pub drop_thinking: bool,
    pub reason: Reason,
}

impl View {
    pub fn key(&self) -> Digest {
        self.key.unwrap_or(self.place)
    }
}

/// Why a view was made.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Swap,
    /// The upstream rejected a view with a later checkpoint.
    StepBack,
    /// The user went back to it. It holds until the window forces a summary, or they ask for one.
    Restore,
}

/// Stands for the serial of the client's own, unchanged history.
pub const RAW: u64 = 0;

/// A checkpoint that a history matches.
#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    pub checkpoint: Arc<Checkpoint>,
    /// How many of the history's messages it replaces.
    pub cut: usize,
}

/// A view, located in a history.
#[derive(Clone, Debug, PartialEq)]
pub struct Placed {
    pub view: Arc<View>,
    pub base: Option<Match>,
    pub layout: Layout,
}

/// Where a conversation's latest requests ended, each with the serial of the view that it went in.
/// A fork may repeat one of them, and make a view there that this branch has never had.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Trail(VecDeque<(Digest, u64)>);

impl Trail {
    pub fn add(&mut self, place: Digest, serial: u64) {
        self.0.push_front((place, serial));
        self.0.truncate(MAX_RECENT_VIEWS);
    }

    pub fn has(&self, place: Digest) -> bool {
        self.0.iter().any(|(sent, _)| *sent == place)
    }

    /// The serial of the view that this history last went in, with `count` messages or more.
    fn last_since(&self, history: &History, count: usize) -> Option<u64> {
        let since = || history.places().take_while(|(_, end)| *end >= count);
        let last = self.0.iter().find(|(sent, _)| since().any(|(place, _)| place == *sent));
        last.map(|(_, serial)| *serial)
    }
}

#[derive(Default)]
pub struct Catalog {
    checkpoints: HashMap<Digest, Arc<Checkpoint>>,
    /// By place, the oldest first.
    views: HashMap<Digest, Vec<Arc<View>>>,
    /// The place of each view, by its key.
    places: HashMap<Digest, Digest>,
    last_serial: u64,
}

impl Catalog {
    pub fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    /// Conversations remember serials whose records may be gone, so a restart must not reuse one.
    pub fn start_at(&mut self, now: Timestamp) {
        self.last_serial = self.last_serial.max(now.as_millisecond().unsigned_abs());
    }

    pub fn add_checkpoint(&mut self, checkpoint: Arc<Checkpoint>) {
        self.last_serial = self.last_serial.max(checkpoint.serial);
        self.checkpoints.insert(checkpoint.key, checkpoint);
    }

    pub fn add_view(&mut self, view: Arc<View>) {
        self.last_serial = self.last_serial.max(view.serial);
        if self.places.insert(view.key(), view.place).is_none() {
            let views = self.views.entry(view.place).or_default();
            views.insert(views.partition_point(|it| it.serial < view.serial), view);
        }
    }

    pub fn has_view(&self, view: &View) -> bool {
        self.places.contains_key(&view.key())
    }

    /// Takes in what `stored` has and this lacks.
    pub fn restore_from(&mut self, stored: Self) {
        self.last_serial = self.last_serial.max(stored.last_serial);
        for (key, checkpoint) in stored.checkpoints {
            self.checkpoints.entry(key).or_insert(checkpoint);
        }
        stored.views.into_values().flatten().for_each(|view| self.add_view(view));
    }

    pub fn checkpoint(&self, key: Digest) -> Option<Arc<Checkpoint>> {
        self.checkpoints.get(&key).cloned()
    }

    /// Takes out the checkpoint or the view with this key.
    pub fn remove(&mut self, key: Digest) {
        self.checkpoints.remove(&key);
        if let Some(place) = self.places.remove(&key)
            && let Entry::Occupied(mut views) = self.views.entry(place)
        {
            views.get_mut().retain(|view| view.key() != key);
            if views.get().is_empty() {
                views.remove();
            }
        }
    }

    /// The view that the history's latest request was sent under.
    pub fn in_force(&self, history: &History, trail: &Trail) -> Option<Placed> {
        history.places().find_map(|(place, count)| {
            let views = self.views.get(&place)?;
            let went_on = count < history.message_count();
            let newest = went_on.then(|| trail.last_since(history, count)).flatten();
            let view = views.iter().rfind(|it| it.serial <= newest.unwrap_or(u64::MAX))?.clone();
            let base = match view.checkpoint {
                Some(key) => Some(self.matches(history).find(|found| found.checkpoint.key == key)?),
                None => None,
            };
            let cut = base.as_ref().map_or(0, |base| base.cut);
            let layout = Layout { cut, place: count, drop_thinking: view.drop_thinking };
            (cut < count).then_some(Placed { view, base, layout })
        })
    }

    /// The checkpoints that may stand for a start of this history, the longest start first.
    pub fn matches<'a>(&'a self, history: &'a History) -> impl Iterator<Item = Match> + 'a {
        history.turns().iter().rev().filter_map(|turn| {
            let checkpoint = self.checkpoints.get(&turn.key)?.clone();
            let mut media = history.media(turn.start);
            let same_media = media.all(|item| checkpoint.media.binary_search(&item).is_ok());
            same_media.then_some(Match { checkpoint, cut: turn.start })
        })
    }

    /// The checkpoints that cover more than the view in force. One that this view went back
    /// from counts as declined.
    pub fn newer(&self, history: &History, in_force: Option<&Placed>) -> Vec<(Match, State)> {
        let (cut, serial) = in_force.map_or((0, RAW), |it| (it.layout.cut, it.view.serial));
        let went_back = in_force.is_some_and(|it| it.view.reason != Reason::Swap);
        let state = |found: &Match| match found.checkpoint.serial < serial && went_back {
            true => State::Declined,
            false => found.checkpoint.state,
        };
        let deeper = self.matches(history).take_while(|found| found.cut > cut);
        deeper.map(|found| (found.clone(), state(&found))).collect()
    }
}

const MAX_RECENT_VIEWS: usize = 32;

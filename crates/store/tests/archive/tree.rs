//! Forks, rewinds, links, expiry and forgetting, against a model that keeps whole lists.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use pauseless_store::archive::{Amount, Forgotten, LAST_ID_ON_DISK, Scope};

use super::*;

#[test]
fn random_histories_agree_with_the_model() {
    for seed in 0..12 {
        let mut world = World::new(seed);
        for second in 0..70 {
            world.step(second);
            world.check();
        }
    }
}

/// Each turn has a number of its own, so a chain is a list of numbers.
type Chain = Vec<u32>;

struct World {
    rng: Rng,
    archive: Archive,
    turns_made: u32,
    /// What each session's client holds.
    clients: [Chain; 4],
    /// For each turn that the archive knows: its ancestors, through links too, and then itself.
    lineages: BTreeMap<u32, Chain>,
    stored: BTreeSet<u32>,
    /// The session that a turn's messages name, while the model knows it.
    owners: BTreeMap<u32, usize>,
    /// When each session last used the chain that ends in each turn.
    uses: BTreeMap<(usize, u32), i64>,
    newest: [Option<u32>; 4],
}

impl World {
    fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            archive: Archive::open(None).unwrap(),
            turns_made: 0,
            clients: Default::default(),
            lineages: BTreeMap::new(),
            stored: BTreeSet::new(),
            owners: BTreeMap::new(),
            uses: BTreeMap::new(),
            newest: [None; 4],
        }
    }

    fn step(&mut self, second: i64) {
        let now = Timestamp::from_second(second).unwrap();
        let session = self.rng.usize(..4);
        let name = session.to_string();
        match self.rng.u32(..20) {
            0..9 => {
                for _ in 0..self.rng.u32(..4) {
                    self.turns_made += 1;
                    self.clients[session].push(self.turns_made);
                }
                self.add(session, now);
            }
            // A fork, or from the session itself a rewind.
            9..14 => {
                let source = &self.clients[self.rng.usize(..4)];
                self.clients[session] = source[..self.rng.usize(..=source.len())].to_vec();
                self.add(session, now);
            }
            14..17 => {
                self.turns_made += 1;
                let root = self.turns_made;
                self.clients[session] = vec![root];
                self.archive.link(&name, &chain_keys(&[root])[0], now).unwrap();
                self.learn(root, self.newest[session], session);
            }
            17 => return self.forget(session),
            _ => {
                let keep = Duration::from_secs(10);
                let deleted = self.archive.expire(now, keep, u64::MAX, &[name]).unwrap();
                self.uses.retain(|&(user, _), &mut used| user == session || second - used <= 10);
                return assert_eq!(deleted, self.collect_garbage());
            }
        }
        self.newest[session] = self.tip(&self.clients[session]);
        self.uses.extend(self.newest[session].map(|tip| ((session, tip), second)));
    }

    fn add(&mut self, session: usize, now: Timestamp) {
        let chain = self.clients[session].clone();
        let render = |index: usize| {
            assert!(self.stored.insert(chain[index]), "a stored turn was rendered");
            texts(chain[index]).map(|text| user(&text)).collect()
        };
        self.archive.add(&session.to_string(), &chain_keys(&chain), render, now).unwrap();
        for (index, &turn) in chain.iter().enumerate() {
            assert!(self.stored.contains(&turn));
            if !self.lineages.contains_key(&turn) {
                self.learn(turn, chain[..index].last().copied(), session);
            }
        }
    }

    fn learn(&mut self, turn: u32, parent: Option<u32>, session: usize) {
        self.lineages.insert(turn, [self.lineage(parent), &[turn]].concat());
        self.owners.insert(turn, session);
    }

    fn forget(&mut self, session: usize) {
        let mut own = self.used_by(session);
        let archived = self.owners.iter().filter(|&(_, &owner)| owner == session);
        own.extend(archived.flat_map(|(turn, _)| &self.lineages[turn]));
        self.uses.retain(|&(user, _), _| user != session);
        let deleted = self.collect_garbage();
        let kept = &own & &self.stored;
        let keeps_text = |other: &usize| amount(&(&kept & &self.used_by(*other))).messages > 0;
        let heirs = (0..4).filter(keeps_text).map(|heir| heir.to_string()).collect();
        let expected = Forgotten { deleted, kept: amount(&kept), heirs };
        assert_eq!(self.archive.forget(&[&session.to_string()]).unwrap(), expected);
        for turn in own.into_iter().filter(|turn| self.lineages.contains_key(turn)) {
            if self.owners[&turn] == session {
                let heir = (0..4).find(|&other| self.used_by(other).contains(&turn));
                self.owners.insert(turn, heir.unwrap());
            }
        }
    }

    fn collect_garbage(&mut self) -> Amount {
        let used: BTreeSet<_> = (0..4).flat_map(|session| self.used_by(session)).collect();
        let deleted = amount(&(&self.stored - &used));
        self.stored = &self.stored & &used;
        self.lineages.retain(|turn, _| used.contains(turn));
        self.owners.retain(|turn, _| used.contains(turn));
        for (session, newest) in self.newest.iter_mut().enumerate() {
            newest.take_if(|tip| !self.uses.contains_key(&(session, *tip)));
        }
        deleted
    }

    fn check(&mut self) {
        let ids = LAST_ID_ON_DISK..LAST_ID_ON_DISK + MAX_MESSAGES;
        let all: Vec<_> = ids.filter_map(|id| self.archive.read(id, None, 0).unwrap()).collect();
        let ids: BTreeMap<_, _> = all.iter().map(|page| (&page.text, page.message.id)).collect();
        let found = all.iter().map(|page| (page.text.clone(), page.message.session.clone()));
        let owned = |&turn| texts(turn).zip(std::iter::repeat(self.owners[&turn].to_string()));
        assert_eq!(BTreeSet::from_iter(found), self.stored.iter().flat_map(owned).collect());
        let session = self.rng.usize(..4);
        let chain = &self.clients[session];
        for (scope, tip) in [
            (self.archive.scope(&chain_keys(chain)), self.tip(chain)),
            (self.archive.scope_of_session(&session.to_string()), self.newest[session]),
        ] {
            let turns = self.lineage(tip).iter().filter(|turn| self.stored.contains(turn));
            let visible: Vec<_> = turns.flat_map(|&turn| texts(turn)).map(|t| ids[&t]).collect();
            self.check_scope(&scope.unwrap(), &visible, ids.values().copied());
        }
    }

    fn check_scope(&self, scope: &Scope, visible: &[i64], all: impl Iterator<Item = i64>) {
        let found = self.archive.search("turn", Some(scope), MAX_RESULT_CHARS, 0).unwrap().hits;
        assert!(found.iter().all(|hit| visible.contains(&hit.message.id)));
        assert_eq!(found.len(), visible.len().min(8));
        assert_eq!(scope.is_empty(), visible.is_empty());
        for id in all {
            let page = self.archive.read(id, Some(scope), 0).unwrap();
            let neighbours = |at| (visible[..at].last().copied(), visible.get(at + 1).copied());
            let expected = visible.iter().position(|&other| other == id).map(neighbours);
            assert_eq!(page.map(|page| (page.before, page.after)), expected);
        }
    }

    fn tip(&self, chain: &[u32]) -> Option<u32> {
        chain.iter().copied().rfind(|turn| self.lineages.contains_key(turn))
    }

    fn lineage(&self, tip: Option<u32>) -> &[u32] {
        tip.map_or(&[], |tip| &self.lineages[&tip])
    }

    fn used_by(&self, session: usize) -> BTreeSet<u32> {
        let tips = self.uses.keys().filter(|&&(user, _)| user == session);
        tips.flat_map(|(_, tip)| self.lineages[tip].clone()).collect()
    }
}

fn chain_keys(chain: &[u32]) -> Vec<Key> {
    chain.iter().map(|&turn| u128::from(turn).to_le_bytes()).collect()
}

/// A turn has from none to three messages.
fn texts(turn: u32) -> impl Iterator<Item = String> {
    (0..turn % 4).map(move |message| format!("turn {turn} message {message}"))
}

fn amount(turns: &BTreeSet<u32>) -> Amount {
    let sizes: Vec<_> =
        turns.iter().flat_map(|&turn| texts(turn)).map(|t| t.len() as u64).collect();
    Amount { messages: sizes.len() as u64, bytes: sizes.iter().sum() }
}

/// More than one run stores.
const MAX_MESSAGES: i64 = 400;

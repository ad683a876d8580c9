//! Searching: ranking the candidates as passages, and fitting them into pages.
//!
//! Passages that have the query as a phrase come first, then those that have all its words, then
//! those that have some. Within each class, rare words count most, and so do whole words and words
//! that are close together. Of equals, the newer comes first.

use std::collections::HashMap;
use std::ops::Range;

use conversation::archived::RECALL_TOOL;
use rusqlite::Connection;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::candidates::{self, Candidate};
use super::matching::{Class, Rank};
use super::outline::BlockKind;
use super::passage::{ADJACENT, Passage, Passages, Piece, Role};
use super::query::{Query, Term};
use super::scope::Ranges;
use super::{Archive, Entry, Result, Scope, read, text};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Hits {
    pub hits: Vec<Hit>,
    /// Whether there are candidates left for the next page.
    pub more: bool,
    /// What was looked for: the query's telling words, cut to their stems.
    pub needles: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Hit {
    /// The message that has the match.
    pub message: Entry,
    /// Its text around the match, verbatim.
    pub snippet: String,
    /// Where the snippet starts in the message, in characters.
    pub offset: usize,
    /// The snippet with its neighbours, in the order of the conversation.
    pub passage: Vec<Excerpt>,
    /// The tool of the call in the passage.
    pub tool: Option<String>,
    /// That call's path, command or query.
    pub subject: Option<String>,
    /// The query's words that the passage does not have.
    pub lacks: Vec<String>,
    /// How many older messages have the same lines.
    pub copies: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Excerpt {
    /// Of its message.
    pub id: i64,
    /// `call`, `result` or `failed result`, or else the message's role.
    pub kind: String,
    pub text: String,
    pub cut_before: bool,
    pub cut_after: bool,
    /// The offset of a page that has the excerpt in its midst.
    pub read_from: usize,
}

impl Archive {
    /// The passages that answer the query best, in about `room` characters with their labels.
    /// `page` counts from 0. With no scope, the whole archive is searched.
    pub fn search(
        &self,
        query: &str,
        scope: Option<&Scope>,
        room: usize,
        page: usize,
    ) -> Result<Hits> {
        let mut query = Query::new(query)?;
        self.reading(|db| {
            let everything = Ranges::everything(db)?;
            let within = scope.map_or(&everything, |scope| &scope.parts);
            let candidates = candidates::find(db, &mut query, within)?;
            let mut passages = Passages::new(db, scope, &query);
            let mut ranked = rank(&mut passages, &query, candidates)?.into_iter().peekable();
            let scanner = scope.filter(|it| it.is_foreign).map(|_| mask::Scanner::default());
            let names_session = scope.is_none_or(|scope| scope.is_foreign);
            let source_chars = TIME_CHARS + if names_session { SESSION_CHARS } else { 0 };
            let shown = Vec::new();
            let mut layout =
                Layout { db, query: &query, passages, room, source_chars, scanner, shown };
            let mut hits = layout.fill(&mut ranked)?;
            for _ in 0..page.min(MAX_CANDIDATES) {
                hits = layout.fill(&mut ranked)?;
            }
            let needles = query.terms.iter().map(|term| term.needle.clone()).collect();
            Ok(Hits { hits, more: ranked.peek().is_some(), needles })
        })
    }
}

/// Ranks the best candidates again with their neighbours, and lets no one file fill the top.
fn rank(
    passages: &mut Passages,
    query: &Query,
    mut candidates: Vec<Candidate>,
) -> Result<Vec<Candidate>> {
    candidates.truncate(MAX_CANDIDATES);
    let rest = candidates.split_off(candidates.len().min(RANKED_AS_PASSAGES));
    let mut best = Vec::new();
    for mut candidate in candidates {
        let passage = passages.around(candidate.message, candidate.focus, ADJACENT)?;
        let mut rank = passage.coverage.rank(query);
        rank.score *= candidates::brevity(passage.hit().block.body.len()).sqrt();
        candidate.rank = Rank { class: rank.class.max(candidate.rank.class), score: rank.score };
        // A script's subject starts with the tool that it calls.
        let called = passage.subject.as_deref().and_then(|subject| subject.split(' ').next());
        if [passage.tool.as_deref(), called]
            .into_iter()
            .flatten()
            .any(|it| it.ends_with(RECALL_TOOL))
        {
            // An earlier search is archived if a script made it beside other calls. It has every
            // word of the question, and at best a copy of the answer.
            candidate.rank = Rank { class: Class::SomeWords, score: rank.score / 2.0 };
        } else if passage.hit().block.kind == BlockKind::Said {
            candidate.rank.score *= DIALOGUE_BONUS;
        }
        best.push((candidate, passage.subject));
    }
    let best_first = |left: &(Candidate, _), right: &(Candidate, _)| {
        right.0.rank.order(&left.0.rank).then(right.0.message.cmp(&left.0.message))
    };
    best.sort_by(best_first);
    let mut earlier = HashMap::new();
    for (candidate, subject) in &mut best {
        if let Some(subject) = subject.take() {
            let count = earlier.entry(subject).or_insert(0);
            candidate.rank.score *= REPEAT_SHARE.powi(*count);
            *count += 1;
        }
    }
    best.sort_by(best_first);
    let floor = best.first().map_or(0.0, |(first, _)| first.rank.score * MIN_SHARE_OF_BEST);
    let all = best.into_iter().map(|(candidate, _)| candidate).chain(rest);
    Ok(all.filter(|one| one.rank.class > Class::SomeWords || one.rank.score >= floor).collect())
}

struct Layout<'a> {
    db: &'a Connection,
    query: &'a Query,
    passages: Passages<'a>,
    room: usize,
    /// The room that each hit leaves for its time and its session.
    source_chars: usize,
    /// Masks the text of other sessions than the reader's.
    scanner: Option<mask::Scanner>,
    /// What earlier hits have shown of each message.
    shown: Vec<(i64, Range<usize>)>,
}

impl Layout<'_> {
    /// The next page.
    fn fill(&mut self, ranked: &mut impl Iterator<Item = Candidate>) -> Result<Vec<Hit>> {
        let (mut hits, mut left) = (Vec::new(), self.room);
        while (hits.is_empty() || left >= MIN_HIT_CHARS) && hits.len() < MAX_HITS_A_PAGE {
            let Some(candidate) = ranked.next() else { break };
            let Candidate { message, focus, .. } = candidate;
            if self.shown.iter().any(|(id, range)| *id == message && range.contains(&focus)) {
                continue;
            }
            let share = if hits.is_empty() { FIRST_HIT_CHARS } else { LATER_HIT_CHARS };
            // The reader has no context for another session's text, and so needs more of it.
            let share = if self.scanner.is_some() { 2 * share } else { share };
            let passage = self.passages.around(message, focus, MAX_REPLY_DISTANCE)?;
            let hit = self.hit(&candidate, passage, share.min(left))?;
            left = left.saturating_sub(hit.to_string().chars().count() + self.source_chars);
            hits.push(hit);
        }
        Ok(hits)
    }

    fn hit(&mut self, candidate: &Candidate, mut passage: Passage, room: usize) -> Result<Hit> {
        let message = passage.hit().outline.message.clone();
        let is_lacking = |(at, term): &(usize, &Term)| {
            candidate.rank.class != Class::Phrase
                && passage.coverage.near & 1 << at == 0
                && !term.is_piece
        };
        let terms = self.query.terms.iter().enumerate();
        let mut lacking = terms.filter(is_lacking).map(|(_, term)| term).collect();
        passage.remove_present(self.db, &mut lacking)?;
        let lacks = lacking.iter().map(|term| term.word.clone()).collect();
        self.scanner.as_mut().map(|it| passage.mask_subject(self.db, it)).transpose()?;
        let Passage { mut pieces, tool, subject, .. } = passage;
        let copies = candidate.copies.len();
        let (snippet, passage) = (String::new(), Vec::new());
        let mut hit = Hit { message, snippet, offset: 0, passage, tool, subject, lacks, copies };

        pieces.retain(|piece| piece.role == Role::Hit || !piece.block.body.is_empty());
        let labels =
            hit.to_string().chars().count() + self.source_chars + pieces.len() * LABEL_CHARS;
        let mut left = room.saturating_sub(labels).max(MIN_TEXT_CHARS);
        // What a short piece leaves of its share goes to the longer ones.
        let need = |piece: &Piece| match piece.role {
            Role::Context => piece.block.body.len().min(CONTEXT_CHARS.min(room / 8)),
            Role::Hit | Role::Answer => piece.block.body.len(),
        };
        let mut order: Vec<_> = (0..pieces.len()).collect();
        order.sort_by_key(|at| need(&pieces[*at]));
        let mut excerpts = Vec::new();
        for (done, at) in order.iter().enumerate() {
            let piece = &pieces[*at];
            let mut share = left / (order.len() - done);
            if piece.role == Role::Context {
                share = share.min(CONTEXT_CHARS.min(room / 8));
            }
            let (range, mut excerpt) = excerpt(self.db, piece, share)?;
            if let Some(scanner) = &mut self.scanner {
                let message = &piece.outline.message;
                excerpt.text = read::masked_excerpt(self.db, message, range.clone(), scanner)?;
            }
            left = left.saturating_sub(printed_chars(&excerpt.text));
            if piece.role == Role::Hit {
                hit.offset = range.start;
                hit.snippet = excerpt.text.clone();
            }
            // A match in the line that opens a block counts as shown with the block's start.
            let start = if excerpt.cut_before { range.start } else { piece.block.start };
            self.shown.push((excerpt.id, start..range.end));
            excerpts.push((*at, excerpt));
        }
        excerpts.sort_by_key(|(at, _)| *at);
        hit.passage = excerpts.into_iter().map(|(_, excerpt)| excerpt).collect();
        Ok(hit)
    }
}

/// As much of a piece as prints in `room` characters, in whole lines where those are short. Most
/// of the spare room goes after the match, which is where an answer tends to stand.
fn excerpt(db: &Connection, piece: &Piece, room: usize) -> Result<(Range<usize>, Excerpt)> {
    let (id, body) = (piece.outline.message.id, &piece.block.body);
    let mut length = room;
    let (range, text) = loop {
        let range = window(piece, length);
        let text = read::excerpt(db, id, range.clone())?;
        let printed = printed_chars(&text);
        if printed <= room || length == 0 {
            break (range, text);
        }
        length = (length * room / printed).min(length - 1);
    };
    let chars = |bytes: &str| bytes.chars().count();
    let (mut range, mut text) = (range, text.as_str());
    if range.start > body.start
        && let Some((dropped, rest)) = text.split_once('\n')
        && range.start + chars(dropped) < piece.span.start.min(range.start + MAX_DROPPED_CHARS)
    {
        range.start += chars(dropped) + 1;
        text = rest;
    }
    if range.end < body.end
        && let Some((rest, dropped)) = text.rsplit_once('\n')
        && chars(dropped) < MAX_DROPPED_CHARS
        && range.end - chars(dropped) > piece.span.end
    {
        range.end -= chars(dropped) + 1;
        text = rest;
    }
    let kind = match &piece.block.kind {
        BlockKind::Said => &piece.outline.message.role,
        BlockKind::Call { .. } => "call",
        BlockKind::Result { failed: false, .. } => "result",
        BlockKind::Result { failed: true, .. } => "failed result",
    };
    let excerpt = Excerpt {
        id,
        kind: kind.to_owned(),
        text: text.to_owned(),
        cut_before: range.start > body.start,
        cut_after: range.end < body.end,
        read_from: super::page::start_around(piece.focus, piece.block.start),
    };
    Ok((range, excerpt))
}

fn window(piece: &Piece, length: usize) -> Range<usize> {
    let body = &piece.block.body;
    let wanted =
        if piece.span.len() <= length { piece.span.clone() } else { piece.focus..piece.focus };
    let lead = (length - wanted.len()) * LEAD_PERCENT / 100;
    let start =
        wanted.start.saturating_sub(lead).min(body.end.saturating_sub(length)).max(body.start);
    start..body.end.min(start + length)
}

/// With each line's indent.
fn printed_chars(text: &str) -> usize {
    text.chars().count() + text::INDENT.len() * text.lines().count()
}

const MAX_CANDIDATES: usize = 200;
const RANKED_AS_PASSAGES: usize = 50;
const DIALOGUE_BONUS: f32 = 1.1;
/// What a passage counts for, for each better one from the same file or command.
const REPEAT_SHARE: f32 = 0.85;
const MIN_SHARE_OF_BEST: f32 = 0.4;
/// In messages, from a prompt to the reply that ends its turn.
const MAX_REPLY_DISTANCE: usize = 40;

const MAX_HITS_A_PAGE: usize = 8;
const FIRST_HIT_CHARS: usize = 1700;
const LATER_HIT_CHARS: usize = 850;
const MIN_HIT_CHARS: usize = 550;
const MIN_TEXT_CHARS: usize = 200;
const CONTEXT_CHARS: usize = 240;
/// The room for the line above an excerpt.
const LABEL_CHARS: usize = 45;
const TIME_CHARS: usize = 36;
const SESSION_CHARS: usize = 64;
const LEAD_PERCENT: usize = 35;
const MAX_DROPPED_CHARS: usize = 120;

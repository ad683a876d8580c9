//! A match with what it belongs to: a result with its call, a question with its reply.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use rusqlite::Connection;

use super::matching::{self, Coverage};
use super::outline::{Block, BlockKind, Outline};
use super::query::{Query, Term};
use super::text::{self, PART_CHARS};
use super::{Result, Scope, read};

pub struct Passage {
    /// In the order of the conversation. One of them has the match.
    pub pieces: Vec<Piece>,
    pub tool: Option<String>,
    pub subject: Option<String>,
    pub coverage: Coverage,
}

/// One block of a passage. Offsets are in characters of its message.
pub struct Piece {
    pub outline: Rc<Outline>,
    pub block: Block,
    pub role: Role,
    /// Where it matches best, or else where it is best read from.
    pub focus: usize,
    /// The terms around the focus.
    pub span: Range<usize>,
    /// `None` if it has none of the terms.
    pub coverage: Option<Coverage>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It has the match.
    Hit,
    /// It may hold the answer, as a result does for its call.
    Answer,
    /// It says what the others are about.
    Context,
}

pub struct Passages<'a> {
    db: &'a Connection,
    scope: Option<&'a Scope>,
    query: &'a Query,
    outlines: HashMap<i64, Rc<Outline>>,
}

#[derive(Clone, Copy)]
enum Direction {
    Back,
    On,
}

impl Passage {
    pub fn hit(&self) -> &Piece {
        self.pieces.iter().find(|piece| piece.role == Role::Hit).expect("it is made from its hit")
    }

    /// Takes the subject anew from the masked call, since a rule may not know a secret that is cut.
    pub fn mask_subject(&mut self, db: &Connection, scanner: &mut mask::Scanner) -> Result<()> {
        let is_call = |piece: &&Piece| matches!(piece.block.kind, BlockKind::Call { .. });
        if let Some(Piece { outline, block, .. }) = self.pieces.iter().rfind(is_call) {
            let head = read::excerpt(db, outline.message.id, head(block))?;
            self.subject = super::subject(&scanner.mask(&head));
        }
        Ok(())
    }

    /// Removes from `terms` each that one of the passage's blocks has, however far from the match.
    pub fn remove_present(&self, db: &Connection, terms: &mut Vec<&Term>) -> Result<()> {
        for Piece { outline, block, .. } in &self.pieces {
            // A block that is too long to be read for this is not said to lack anything.
            if terms.is_empty() || block.body.len() > MAX_CHECKED_CHARS {
                terms.clear();
                break;
            }
            let text = read::excerpt(db, outline.message.id, block.start..block.body.end)?;
            let folded = text::fold(&text);
            terms.retain(|term| !folded.contains(&term.needle));
        }
        Ok(())
    }
}

impl<'a> Passages<'a> {
    pub fn new(db: &'a Connection, scope: Option<&'a Scope>, query: &'a Query) -> Self {
        Self { db, scope, query, outlines: HashMap::new() }
    }

    /// The passage around a character of a message. A prompt and its reply are paired across at
    /// most `reach` messages.
    pub fn around(&mut self, message: i64, focus: usize, reach: usize) -> Result<Passage> {
        let outline = self.outline(message)?;
        let block = outline.block_at(focus).clone();
        let near = focus.saturating_sub(NEAR_CHARS)..focus + NEAR_CHARS;
        let mut hit = self.piece(&outline, &block, Role::Hit, near)?;
        if hit.coverage.is_none() {
            // The match is in the block's first line, which names the tool.
            let line = read::excerpt(self.db, message, focus..block.body.start.max(focus))?;
            hit.coverage = matching::best(self.query, &line).map(|found| found.coverage);
        }
        let mut pieces = vec![hit];
        match &block.kind {
            BlockKind::Result { id, .. } => self.add_call(&mut pieces, &outline, id)?,
            BlockKind::Call { id, .. } => self.add_result(&mut pieces, &outline, id)?,
            BlockKind::Said => self.add_dialogue(&mut pieces, &outline, reach)?,
        }
        // A neighbour that matches nearly as well is as likely to hold the answer.
        let score =
            |piece: &Piece| piece.coverage.as_ref().map_or(0.0, |all| all.rank(self.query).score);
        let rival = score(&pieces[0]) * RIVAL_SHARE;
        for piece in pieces.iter_mut().filter(|piece| piece.role == Role::Context) {
            if score(piece) > rival && !piece.outline.is_prompt() {
                piece.role = Role::Answer;
            }
        }
        pieces.sort_by_key(|piece| (piece.outline.message.id, piece.block.body.start));

        let mut passage =
            Passage { pieces, tool: None, subject: None, coverage: Coverage::default() };
        for piece in &passage.pieces {
            if let BlockKind::Call { tool, .. } = &piece.block.kind {
                passage.tool = Some(tool.clone());
                passage.subject = subject(self.db, piece.outline.message.id, &piece.block)?;
            }
            let Some(coverage) = &piece.coverage else { continue };
            if piece.role == Role::Hit {
                let neighbours = std::mem::replace(&mut passage.coverage, coverage.clone());
                passage.coverage.add(&neighbours, 1.0);
            } else {
                passage.coverage.add(coverage, NEIGHBOUR_SHARE);
            }
        }
        let label = [&passage.tool, &passage.subject].into_iter().flatten();
        for found in label.filter_map(|text| matching::best(self.query, text)) {
            passage.coverage.add(&found.coverage, SUBJECT_SHARE);
        }
        Ok(passage)
    }

    fn add_call(&mut self, pieces: &mut Vec<Piece>, result: &Rc<Outline>, id: &str) -> Result<()> {
        let is_call =
            |block: &&Block| matches!(&block.kind, BlockKind::Call { id: own, .. } if own == id);
        let has_call = |outline: &Outline| outline.blocks.iter().any(|block| is_call(&block));
        if let Some(outline) = self.walk(result, Direction::Back, MAX_CALL_DISTANCE, has_call)?
            && let Some(block) = outline.blocks.iter().find(is_call)
        {
            pieces.push(self.piece(&outline, block, Role::Context, 0..usize::MAX)?);
        }
        Ok(())
    }

    fn add_result(&mut self, pieces: &mut Vec<Piece>, call: &Rc<Outline>, id: &str) -> Result<()> {
        let is_result =
            |block: &&Block| matches!(&block.kind, BlockKind::Result { id: own, .. } if own == id);
        let has_result = |outline: &Outline| outline.blocks.iter().any(|block| is_result(&block));
        if let Some(outline) = self.walk(call, Direction::On, MAX_CALL_DISTANCE, has_result)?
            && let Some(block) = outline.blocks.iter().find(is_result)
        {
            pieces.push(self.piece(&outline, block, Role::Answer, 0..usize::MAX)?);
        }
        Ok(())
    }

    fn add_dialogue(
        &mut self,
        pieces: &mut Vec<Piece>,
        own: &Rc<Outline>,
        reach: usize,
    ) -> Result<()> {
        let is_spoken = |outline: &Outline| outline.is_prompt() || outline.is_reply();
        let mut neighbours = Vec::new();
        if own.is_prompt() {
            // A short prompt, such as "yes", means nothing without what it answers.
            let role = if own.message.chars < SHORT_CHARS { Role::Answer } else { Role::Context };
            neighbours.push((self.walk(own, Direction::Back, ADJACENT, Outline::is_reply)?, role));
            let next =
                self.walk(own, Direction::On, reach, is_spoken)?.filter(|next| next.is_reply());
            let first = self.walk(own, Direction::On, ADJACENT, Outline::is_assistants)?;
            neighbours.push((next.or(first), Role::Answer));
        } else if own.is_reply() {
            let prompt = self.walk(own, Direction::Back, reach, is_spoken)?;
            neighbours.push((prompt.filter(|prompt| prompt.is_prompt()), Role::Context));
            neighbours.push((
                self.walk(own, Direction::On, ADJACENT, Outline::is_prompt)?,
                Role::Context,
            ));
        } else if let Some(outline) = self.with_next_call(own)?
            && let Some(call) = outline.first_call()
            && let BlockKind::Call { id, .. } = &call.kind
        {
            // What the model says in the midst of its work announces the call that follows.
            pieces.push(self.piece(&outline, call, Role::Context, 0..usize::MAX)?);
            self.add_result(pieces, &outline, id)?;
        }
        for (outline, role) in neighbours {
            if let Some(outline) = outline
                && let Some(said) = outline.said()
            {
                let mut piece = self.piece(&outline, said, role, 0..usize::MAX)?;
                // A question comes last in its message, after any files and reminders.
                let asks = outline.is_prompt() || outline.message.id < own.message.id;
                if asks && (piece.coverage.is_none() || outline.is_reply()) {
                    piece.focus = said.body.end;
                    piece.span = said.body.end..said.body.end;
                }
                pieces.push(piece);
            }
        }
        Ok(())
    }

    /// The message, from this one to the end of its reply, that has the first call.
    fn with_next_call(&mut self, own: &Rc<Outline>) -> Result<Option<Rc<Outline>>> {
        let ends_search = |outline: &Outline| outline.first_call().is_some() || !outline.goes_on;
        if ends_search(own) {
            return Ok(Some(own.clone()));
        }
        self.walk(own, Direction::On, MAX_CALL_DISTANCE, ends_search)
    }

    /// Finds the best place among those characters of a block that are in `within`.
    fn piece(
        &self,
        outline: &Rc<Outline>,
        block: &Block,
        role: Role,
        within: Range<usize>,
    ) -> Result<Piece> {
        let start = within.start.clamp(block.body.start, block.body.end);
        let end = within.end.min(start + MAX_SCANNED_CHARS).clamp(start, block.body.end);
        let mut piece = Piece {
            outline: outline.clone(),
            block: block.clone(),
            role,
            focus: start,
            span: start..start,
            coverage: None,
        };
        for from in (start..end).step_by(PART_CHARS) {
            let to = end.min(from + PART_CHARS + NEAR_CHARS);
            let text = read::excerpt(self.db, outline.message.id, from..to)?;
            let Some(found) = matching::best(self.query, &text) else { continue };
            let rank = found.coverage.rank(self.query);
            if piece.coverage.as_ref().is_none_or(|best| best.rank(self.query) < rank) {
                let offset = |byte: usize| from + text[..byte].chars().count();
                piece.focus = offset(found.focus);
                piece.span = offset(found.span.start)..offset(found.span.end);
                piece.coverage = Some(found.coverage);
            }
        }
        Ok(piece)
    }

    /// The nearest message in this direction that is wanted, at most `steps` away.
    fn walk(
        &mut self,
        from: &Rc<Outline>,
        direction: Direction,
        steps: usize,
        is_wanted: impl Fn(&Outline) -> bool,
    ) -> Result<Option<Rc<Outline>>> {
        let mut at = from.clone();
        for _ in 0..steps {
            let next = match direction {
                Direction::Back => read::before(self.db, at.message.id, at.turn, self.scope)?,
                Direction::On => read::after(self.db, at.message.id, at.turn, self.scope)?,
            };
            let Some(next) = next else { break };
            at = self.outline(next)?;
            if is_wanted(&at) {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    fn outline(&mut self, message: i64) -> Result<Rc<Outline>> {
        if let Some(known) = self.outlines.get(&message) {
            return Ok(known.clone());
        }
        let outline = Rc::new(Outline::read(self.db, message)?);
        self.outlines.insert(message, outline.clone());
        Ok(outline)
    }
}

/// The tool and the subject of the call that the block at this character is or answers.
pub fn label(
    db: &Connection,
    scope: Option<&Scope>,
    (message, offset): (i64, usize),
    scanner: Option<&mut mask::Scanner>,
) -> Result<(Option<String>, Option<String>)> {
    let query = Query::default();
    let mut passages = Passages::new(db, scope, &query);
    if passages.outline(message)?.block_at(offset).kind == BlockKind::Said {
        return Ok((None, None));
    }
    let mut passage = passages.around(message, offset, 0)?;
    scanner.map(|scanner| passage.mask_subject(db, scanner)).transpose()?;
    // A result whose call is not archived must not pass for the words of its message's role.
    Ok((passage.tool.or(Some("result".into())), passage.subject))
}

fn subject(db: &Connection, message: i64, call: &Block) -> Result<Option<String>> {
    Ok(super::subject(&read::excerpt(db, message, head(call))?))
}

fn head(call: &Block) -> Range<usize> {
    call.body.start..call.body.end.min(call.body.start + PART_CHARS)
}

const MAX_CHECKED_CHARS: usize = 10 * PART_CHARS;
/// Neighbours are at most this many messages apart, since a system message may stand between.
pub const ADJACENT: usize = 2;
/// Where each call and each result is a message, those of parallel calls stand between.
const MAX_CALL_DISTANCE: usize = 48;
const NEAR_CHARS: usize = 700;
const SHORT_CHARS: usize = 120;
/// Of a neighbour. A match further in is a hit of its own.
const MAX_SCANNED_CHARS: usize = 3 * PART_CHARS;
/// What a term counts for if only a neighbour has it.
const NEIGHBOUR_SHARE: f32 = 0.6;
/// And if the path or the command has it.
const SUBJECT_SHARE: f32 = 0.9;
const RIVAL_SHARE: f32 = 0.8;

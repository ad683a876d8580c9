//! The blocks of a stored message: what was said, each tool call, and each result.
//!
//! A call starts at a line `[call TOOL ID]` and a result at `[result of ID]`. Text can imitate those
//! lines, but gains nothing by it: once a result has begun, nothing in its message counts as said.

use std::ops::Range;

use memchr::memmem;
use rusqlite::Connection;

use super::text::PART_CHARS;
use super::{Entry, Result, read};

pub struct Outline {
    pub message: Entry,
    pub turn: i64,
    /// At least one.
    pub blocks: Vec<Block>,
    /// The model's next message is part of the same reply. Some APIs give thinking, words and each
    /// call a message of their own.
    pub goes_on: bool,
}

#[derive(Clone)]
pub struct Block {
    pub kind: BlockKind,
    /// Where its first line starts, in characters.
    pub start: usize,
    /// What follows that line.
    pub body: Range<usize>,
}

#[derive(Clone, PartialEq)]
pub enum BlockKind {
    Said,
    Call { tool: String, id: String },
    Result { id: String, failed: bool },
}

impl Outline {
    pub fn read(db: &Connection, id: i64) -> Result<Self> {
        let (message, turn) = read::entry(db, id)?;
        let opening = if message.role == ASSISTANT { "\n[call " } else { "\n[result of " };
        let mut blocks = vec![Block { kind: BlockKind::Said, start: 0, body: 0..message.chars }];
        for index in 0..message.chars.div_ceil(PART_CHARS) {
            let (_, part) = read::part(db, id + index as i64)?;
            let first = (index == 0 && part.starts_with(&opening[1..])).then_some(0);
            let later = memmem::find_iter(part.as_bytes(), opening).map(|newline| newline + 1);
            for at in first.into_iter().chain(later) {
                let line = part[at..].split('\n').next().unwrap_or_default();
                let chars = part[..at].chars().count();
                // A line in the overlap is the next part's.
                let Some(kind) = parse(line).filter(|_| chars <= PART_CHARS) else { continue };
                let start = index * PART_CHARS + chars;
                if let Some(last) = blocks.last_mut() {
                    last.body.end = start.saturating_sub(1).max(last.body.start);
                }
                let body = message.chars.min(start + line.chars().count() + 1)..message.chars;
                blocks.push(Block { kind, start, body });
            }
        }
        if blocks.len() > 1 && blocks[0].body.is_empty() {
            blocks.remove(0);
        }
        let next = "SELECT 1 FROM message AS own JOIN message AS next ON next.id = own.end_part
                    WHERE own.id = ? AND next.turn = own.turn AND next.role = own.role";
        let goes_on = message.role == ASSISTANT && db.prepare_cached(next)?.exists([id])?;
        Ok(Self { message, turn, blocks, goes_on })
    }

    /// The block that holds this character.
    pub fn block_at(&self, offset: usize) -> &Block {
        &self.blocks[self.blocks.partition_point(|block| block.start <= offset).saturating_sub(1)]
    }

    pub fn said(&self) -> Option<&Block> {
        self.blocks.first().filter(|block| block.kind == BlockKind::Said)
    }

    pub fn is_assistants(&self) -> bool {
        self.message.role == ASSISTANT
    }

    /// The user's message that starts a turn.
    pub fn is_prompt(&self) -> bool {
        self.message.role == USER && self.is_only_said()
    }

    /// The model's message that ends a turn.
    pub fn is_reply(&self) -> bool {
        self.is_assistants() && self.is_only_said() && !self.goes_on
    }

    pub fn first_call(&self) -> Option<&Block> {
        self.blocks.iter().find(|block| matches!(block.kind, BlockKind::Call { .. }))
    }

    fn is_only_said(&self) -> bool {
        self.blocks.len() == 1 && self.said().is_some()
    }
}

fn parse(line: &str) -> Option<BlockKind> {
    let inside = line.strip_suffix(']').filter(|inside| inside.len() <= MAX_LINE_BYTES)?;
    if let Some(call) = inside.strip_prefix("[call ") {
        let (tool, id) = call.split_once(' ')?;
        return Some(BlockKind::Call { tool: tool.to_owned(), id: id.to_owned() });
    }
    let result = inside.strip_prefix("[result of ")?;
    let id = result.trim_end_matches(", failed");
    Some(BlockKind::Result { id: id.to_owned(), failed: id != result })
}

const ASSISTANT: &str = "assistant";
const USER: &str = "user";
const MAX_LINE_BYTES: usize = 300;

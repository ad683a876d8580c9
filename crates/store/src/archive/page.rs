//! Reading a message in pages.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::query::Query;
use super::read::{after, before, excerpt, find_entry, is_visible, masked_excerpt};
use super::scope::Ranges;
use super::text::{INDENT, PART_CHARS};
use super::{Archive, Entry, Error, Result, Scope, candidates, passage};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ArchivePage")]
pub struct Page {
    pub message: Entry,
    /// The tool whose call or result the page starts in.
    pub tool: Option<String>,
    /// That call's path, command or query.
    pub subject: Option<String>,
    pub offset: usize,
    pub text: String,
    /// Where the next page starts, unless this is the last.
    pub next_offset: Option<usize>,
    /// The message before this one on its chain.
    pub before: Option<i64>,
    /// The message after it: in the scope, or without one, on the newest branch.
    pub after: Option<i64>,
}

impl Archive {
    /// A page of a message, from a character offset. `None` if the scope has no message with this id.
    pub fn read(&self, id: i64, scope: Option<&Scope>, offset: usize) -> Result<Option<Page>> {
        self.reading(|db| {
            let found = find_entry(db, id)?.filter(|(_, turn)| is_visible(scope, *turn));
            let Some((message, turn)) = found else { return Ok(None) };
            if offset > message.chars {
                return Err(Error::Offset { offset, chars: message.chars });
            }
            let mut text = excerpt(db, id, offset..message.chars.min(offset + PAGE_CHARS))?;
            // The indent of its lines counts too.
            let mut printed = 0;
            let beyond = text.char_indices().find(|(_, character)| {
                printed += if *character == '\n' { 1 + INDENT.len() } else { 1 };
                printed > PAGE_CHARS
            });
            text.truncate(beyond.map_or(text.len(), |(at, _)| at));
            let end = offset + text.chars().count();
            let mut scanner = scope.filter(|it| it.is_foreign).map(|_| mask::Scanner::default());
            if let Some(scanner) = &mut scanner {
                text = masked_excerpt(db, &message, offset..end, scanner)?;
            }
            let (tool, subject) = passage::label(db, scope, (id, offset), scanner.as_mut())?;
            Ok(Some(Page {
                tool,
                subject,
                offset,
                text,
                next_offset: (end < message.chars).then_some(end),
                before: before(db, id, turn, scope)?,
                after: after(db, id, turn, scope)?,
                message,
            }))
        })
    }

    /// The offset of the page around a message's best match, or 0 if it has none.
    pub(super) fn locate(&self, id: i64, query: &str) -> Result<usize> {
        let mut query = Query::new(query)?;
        self.reading(|db| {
            let Some((message, _)) = find_entry(db, id)? else { return Ok(0) };
            let parts = id..id + message.chars.div_ceil(PART_CHARS) as i64;
            let found = candidates::find(db, &mut query, &Ranges::from_iter(Some(parts)))?;
            Ok(found.first().map_or(0, |best| start_around(best.focus, 0)))
        })
    }
}

/// Where a page starts that has `focus` in its midst, and nothing from before `earliest`.
pub fn start_around(focus: usize, earliest: usize) -> usize {
    focus.saturating_sub(PAGE_CHARS / 3).max(earliest)
}

const PAGE_CHARS: usize = 5600;

//! The versions of the file's format, oldest first. One that was released never changes.

use rusqlite::Transaction;
use rusqlite_migration::{HookResult, M};

pub fn all() -> Vec<M<'static>> {
    vec![
        M::up(include_str!("001.sql")),
        M::up(include_str!("002.sql")),
        M::up_with_hook("", mask_titles),
        M::up(include_str!("004.sql")),
    ]
}

/// Version 1 stored the start of each first prompt as it was typed.
fn mask_titles(transaction: &Transaction) -> HookResult {
    let mut select = transaction.prepare(
        "SELECT rowid, state ->> '$.title' FROM conversations
         WHERE CASE WHEN json_valid(state) THEN json_type(state, '$.title') = 'text' END",
    )?;
    let titles = select.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
    // A title that cannot be read is skipped, as its record is.
    let titles: Vec<(i64, String)> = titles.flatten().collect();
    let mut scanner = mask::Scanner::default();
    for (row, title) in titles {
        let masked = if title.chars().count() < VERSION_1_TITLE_CHARS {
            scanner.mask(&title)
        } else {
            scanner.mask_truncated(&title)
        };
        if masked != title {
            transaction.execute(
                "UPDATE conversations SET state = json_set(state, '$.title', ?1) WHERE rowid = ?2",
                (masked, row),
            )?;
        }
    }
    Ok(())
}

const VERSION_1_TITLE_CHARS: usize = 80;

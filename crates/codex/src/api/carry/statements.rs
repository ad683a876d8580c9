//! Choosing which of Codex's instructions and other statements still hold.

use std::collections::HashSet;

use conversation::History;
use conversation::carry::{Budget, Room};

use crate::api::item::ResponsesHistory;
use crate::api::kinds::{self, Lifespan};

/// One block, or one item that is kept whole.
pub struct Statement {
    pub index: usize,
    /// The block's position in its item, or `None` for a whole item.
    pub block: Option<usize>,
    pub kind: String,
    pub text: String,
    pub lifespan: Lifespan,
    /// The conversation cannot go on without this statement, whatever its size.
    pub is_required: bool,
}

/// The items that still hold, and whether any had to be left out for length.
pub fn in_force(
    statements: &[Statement],
    history: &History,
    budget: Budget,
) -> (Vec<String>, bool) {
    let (mut instructions, mut hooks) = (Room(budget.instructions), Room(budget.hooks));
    let (mut replaced, mut kinds_seen, mut texts_seen) =
        (HashSet::new(), HashSet::new(), HashSet::new());
    let (mut kept, mut left_out) = (Vec::new(), false);
    for statement in statements.iter().rev() {
        let Statement { kind, text, lifespan, is_required, .. } = statement;
        let is_repeated = !texts_seen.insert((kind, text)) && !is_required;
        if is_repeated || (replaced.contains(kind) && kind != kinds::BASE_INSTRUCTIONS) {
            continue;
        }
        if matches!(lifespan, Lifespan::Snapshot | Lifespan::Turn)
            || (*lifespan == Lifespan::Delta && kinds::replaces_earlier(text))
        {
            replaced.insert(kind);
        }
        let is_newest = kinds_seen.insert(kind);
        let fits = match lifespan {
            Lifespan::Hook => hooks.take(text.len()),
            _ => *is_required || is_newest || instructions.take(text.len()),
        };
        kept.extend(fits.then_some(statement));
        left_out |= !fits;
    }
    kept.reverse();
    let items = kept.chunk_by(|a, b| a.index == b.index).map(|statements| {
        let item = history.item(statements[0].index);
        let mut keep = vec![statements[0].block.is_none(); item.blocks.len()];
        statements.iter().filter_map(|it| it.block).for_each(|position| keep[position] = true);
        match keep.contains(&false) {
            true => item.with_only(&keep),
            false => json(history, statements[0].index).to_owned(),
        }
    });
    (items.collect(), left_out)
}

pub fn json(history: &History, index: usize) -> &str {
    history.request().message(index).unwrap_or_default()
}

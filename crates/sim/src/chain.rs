//! Provenance: which history a request stands for.

use std::fmt;

use crate::digest::Digest;

/// A running digest of a dialogue: typed prompts, replies, tool calls and tool results, in order.
///
/// Each of the simulator's summaries quotes the chain of what it covers, and a request that opens
/// with a summary continues from there. So "summary + tail" has the chain of the full history
/// exactly when nothing was skipped, repeated, or taken from another conversation.
///
/// It is blind to what clients and the gateway may add or drop: thinking, media, system messages,
/// text that starts with `[`, user text that starts with `<`, and calls whose id starts with `toolu_pauseless_`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Chain {
    /// How many prompts, replies, calls and results it covers.
    pub items: u64,
    digest: Digest,
    /// The gateway has said that it left a part of the history out. Later summaries say so too.
    pub has_gap: bool,
}

const MARK: &str = "[sim-covers ";
const GAP: &str = "left out here without being summarised";

impl Chain {
    /// The chain with one more item.
    pub(crate) fn then(self, item: Digest) -> Self {
        Self { items: self.items + 1, digest: self.digest.then(item), ..self }
    }

    /// The mark in `text`. Carried text may quote older summaries, so the longest one counts.
    pub(crate) fn quoted_in(text: &str) -> Option<Self> {
        let parse = |after_mark: &str| {
            let (items, digest) = after_mark.split_once(']')?.0.split_once(' ')?;
            let digest = Digest(u64::from_str_radix(digest, 16).ok()?);
            Some(Self { items: items.parse().ok()?, digest, has_gap: false })
        };
        let longest = text.split(MARK).skip(1).filter_map(parse).max_by_key(|chain| chain.items);
        match text.contains(GAP) {
            true => Some(Self { has_gap: true, ..longest.unwrap_or_default() }),
            false => longest,
        }
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{MARK}{} {:016x}]", self.items, self.digest.0)?;
        if self.has_gap { write!(f, " A part was {GAP}.") } else { Ok(()) }
    }
}

//! A request's bytes, which share their memory with those of the request before it.
//!
//! A history only grows at its end. So its start is compared as it arrives and is not kept again,
//! and all the requests of a conversation that are in memory cost about as much as one.

use std::ops::Range;

use bytes::Bytes;

use crate::Pieces;

/// Each piece but the first starts where a message does, so no message or field lies in two.
#[derive(Clone, Debug, Default)]
pub struct Body {
    pieces: Vec<Bytes>,
    /// Where each piece ends.
    ends: Vec<usize>,
    /// About how many of its bytes the request before it had too.
    pub(crate) known: usize,
}

impl Body {
    pub fn size(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// About how many bytes have to be parsed.
    pub fn new_bytes(&self) -> usize {
        self.size().saturating_sub(self.known)
    }

    pub fn pieces(&self) -> &[Bytes] {
        &self.pieces
    }

    /// The bytes from `at` to the end of their piece.
    pub(crate) fn rest_of_piece(&self, at: usize) -> &[u8] {
        let index = self.ends.partition_point(|end| *end <= at);
        self.pieces.get(index).map_or(&[], |piece| &piece[piece.len() - (self.ends[index] - at)..])
    }

    /// A message or a field.
    pub(crate) fn value(&self, span: &Range<usize>) -> &[u8] {
        &self.rest_of_piece(span.start)[..span.len()]
    }

    pub(crate) fn slices(&self, span: Range<usize>) -> impl Iterator<Item = Bytes> {
        let first = self.ends.partition_point(|end| *end <= span.start);
        let pieces = self.pieces[first..].iter().zip(&self.ends[first..]);
        pieces.map_while(move |(piece, end)| {
            let start = end - piece.len();
            (start < span.end)
                .then(|| piece.slice(span.start.max(start) - start..span.end.min(*end) - start))
        })
    }

    /// How many bytes from the start are in the very memory of `other`'s.
    pub(crate) fn shared_with(&self, other: &Self) -> usize {
        let mut shared = 0;
        for (own, others) in self.pieces.iter().zip(&other.pieces) {
            if own.as_ptr() == others.as_ptr() {
                shared += own.len().min(others.len());
            }
            if !std::ptr::eq::<[u8]>(&**own, &**others) {
                break;
            }
        }
        shared
    }

    pub(crate) fn push(&mut self, piece: Bytes) {
        if !piece.is_empty() {
            self.ends.push(self.size() + piece.len());
            self.pieces.push(piece);
        }
    }
}

impl From<Bytes> for Body {
    fn from(whole: Bytes) -> Self {
        let mut body = Self::default();
        body.push(whole);
        body
    }
}

impl From<&Body> for Pieces {
    fn from(body: &Body) -> Self {
        Self(body.pieces.clone())
    }
}

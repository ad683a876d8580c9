//! The posting lists of one segment: for each term, the parts that have it.
//!
//! A part is named by its offset from the segment's first. Lists are packed in the order of their
//! terms into rows of a few hundred bytes, so a look-up reads one row. A list is its term's
//! distance from the term before it in the row, its length, and the gaps between its offsets, each
//! in an exponential Golomb code. That takes about seven bits a posting.

use std::ops::RangeInclusive;

use super::grams::{TERM_BITS, Term};

/// Collects the postings of a segment, in four bytes each.
pub struct Builder {
    /// A partition has the terms with the same high bits. An entry has the rest, then the offset.
    partitions: Vec<Vec<u32>>,
    /// Postings that were added lately, by a hash of the term. Most repeats stop here.
    recent: Vec<u64>,
}

pub struct Row {
    pub last_term: Term,
    pub lists: Vec<u8>,
}

impl Builder {
    pub fn new() -> Self {
        Self {
            partitions: vec![Vec::new(); 1 << (TERM_BITS - LOW_BITS)],
            recent: vec![u64::MAX; 1 << RECENT_BITS],
        }
    }

    #[inline]
    pub fn add(&mut self, term: Term, offset: u16) {
        let posting = u64::from(term) << u16::BITS | u64::from(offset);
        let seat = term.wrapping_mul(0x9e37_79b1) >> (u32::BITS - RECENT_BITS);
        if std::mem::replace(&mut self.recent[seat as usize], posting) != posting {
            self.partitions[(term >> LOW_BITS) as usize].push(posting as u32);
        }
    }

    /// `width` is the number of ids that the segment spans.
    pub fn into_rows(self, width: u32) -> Vec<Row> {
        let (mut rows, mut bits, mut last_term) = (Vec::new(), BitWriter::default(), 0);
        for (high, mut entries) in (0..).zip(self.partitions) {
            entries.sort_unstable();
            entries.dedup();
            for list in entries.chunk_by(|left, right| left >> u16::BITS == right >> u16::BITS) {
                let term = high << LOW_BITS | list[0] >> u16::BITS;
                bits.write(term - std::mem::replace(&mut last_term, term), TERM_ORDER);
                bits.write(list.len() as u32 - 1, 0);
                let (order, mut next) = (gap_order(width, list.len() as u32), 0);
                for offset in list.iter().map(|entry| u32::from(*entry as u16)) {
                    bits.write(offset - next, order);
                    next = offset + 1;
                }
                if bits.bytes.len() >= ROW_BYTES {
                    rows.push(Row { last_term, lists: std::mem::take(&mut bits).finish() });
                    last_term = 0;
                }
            }
        }
        let lists = bits.finish();
        rows.extend((!lists.is_empty()).then_some(Row { last_term, lists }));
        rows
    }
}

/// Visits the offsets in a row's lists of the `wanted` terms. `None` if the row is damaged.
pub fn read(
    lists: &[u8],
    last_term: Term,
    width: u32,
    wanted: &RangeInclusive<Term>,
    mut visit: impl FnMut(u32),
) -> Option<()> {
    let (mut bits, mut term) = (BitReader { bytes: lists, position: 0 }, 0);
    loop {
        term = bits.read(TERM_ORDER)?.checked_add(term)?;
        if term > *wanted.end() {
            return Some(());
        }
        let length = bits.read(0)? + 1;
        let (order, is_wanted) = (gap_order(width, length), term >= *wanted.start());
        let mut next = 0;
        for _ in 0..length {
            let offset = Some(next + bits.read(order)?).filter(|offset| *offset < width)?;
            if is_wanted {
                visit(offset);
            }
            next = offset + 1;
        }
        if term == last_term {
            return Some(());
        }
    }
}

/// The code's order for a list's gaps. Parts with a term cluster, so most gaps are below the mean.
fn gap_order(width: u32, length: u32) -> u32 {
    (width / length / 4).max(1).ilog2()
}

/// Writes the lowest bit first.
#[derive(Default)]
struct BitWriter {
    bytes: Vec<u8>,
    pending: u64,
    /// Fewer than eight between writes.
    pending_bits: u32,
}

impl BitWriter {
    /// Adds `2^order` to the value. The code is a zero for each bit of that sum beyond `order + 1`,
    /// its leading one, and its other bits.
    #[inline]
    fn write(&mut self, value: u32, order: u32) {
        let sum = u64::from(value) + (1 << order);
        let (other_bits, zeros) = (sum.ilog2(), sum.ilog2() - order);
        self.pending |= ((sum ^ 1 << other_bits) << 1 | 1) << (self.pending_bits + zeros);
        self.pending_bits += zeros + 1 + other_bits;
        while self.pending_bits >= 8 {
            self.bytes.push(self.pending as u8);
            self.pending >>= 8;
            self.pending_bits -= 8;
        }
    }

    fn finish(mut self) -> Vec<u8> {
        self.bytes.extend((self.pending_bits > 0).then_some(self.pending as u8));
        self.bytes
    }
}

struct BitReader<'a> {
    bytes: &'a [u8],
    /// In bits.
    position: usize,
}

impl BitReader<'_> {
    /// `None` past the end, and for a value that is larger than any that is written.
    #[inline(always)]
    fn read(&mut self, order: u32) -> Option<u32> {
        let rest = self.bytes.get(self.position / 8..)?;
        let word = match rest.first_chunk() {
            Some(bytes) => u64::from_le_bytes(*bytes),
            None => rest.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte)),
        } >> (self.position % 8);
        let zeros = word.trailing_zeros();
        let other_bits = zeros + order;
        if other_bits > TERM_BITS {
            return None;
        }
        self.position += (zeros + 1 + other_bits) as usize;
        let leading_one = 1 << other_bits;
        Some(((word >> (zeros + 1)) as u32 & (leading_one - 1)) + leading_one - (1 << order))
    }
}

/// The bits of a term that stand in an entry of a partition.
const LOW_BITS: u32 = 16;
const RECENT_BITS: u32 = 13;
const TERM_ORDER: u32 = 5;
/// A row ends with the list that takes it to this size.
const ROW_BYTES: usize = 300;

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_list_reads_back_and_a_damaged_row_never_panics() {
        let mut rng = fastrand::Rng::with_seed(1);
        for width in [1, 2, 700, 1 << 16] {
            let terms = [0, 1, (1 << TERM_BITS) - 1, 70_000, 70_001];
            let mut postings = BTreeSet::from([(terms[2], width - 1)]);
            for _ in 0..3000 {
                let term = if rng.bool() { terms[rng.usize(..5)] } else { rng.u32(..terms[2]) };
                postings.insert((term, rng.u32(..width)));
            }
            let mut builder = Builder::new();
            for (term, offset) in postings.iter().chain(&postings) {
                builder.add(*term, *offset as u16);
            }
            let rows = builder.into_rows(width);
            for term in BTreeSet::from_iter(postings.iter().map(|(term, _)| *term)) {
                let Row { last_term, lists } = rows.iter().find(|it| it.last_term >= term).unwrap();
                let mut found = Vec::new();
                read(lists, *last_term, width, &(term..=term), |at| found.push((term, at)))
                    .unwrap();
                assert!(found.iter().eq(postings.range((term, 0)..(term + 1, 0))));

                let mut damaged = lists[..rng.usize(1..=lists.len())].to_vec();
                *rng.choice(&mut damaged).unwrap() = rng.u8(..);
                read(&damaged, *last_term, width, &(0..=term), |at| assert!(at < width));
            }
        }
    }
}

//! Reading a body as it arrives, without keeping again what the request before it had.

use crate::{BODY_LIMIT, Body, Request};

/// Gathers a body as it arrives.
pub struct BodyReader<'a> {
    /// Present until the first difference from it.
    earlier: Option<&'a Request>,
    /// How many bytes were the same as that request's.
    same: usize,
    /// Zero if the size is not known.
    announced: usize,
    shared: Body,
    own: Vec<u8>,
    shortest_piece: usize,
    limit: usize,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NoRoom {
    #[error("it is too large")]
    Limit,
    #[error("there is no memory for it")]
    Memory,
}

impl<'a> BodyReader<'a> {
    /// Any request will do as `earlier`. The conversation's last one saves most.
    pub fn new(earlier: Option<&'a Request>, announced: usize) -> Self {
        let (shared, own) = Default::default();
        Self {
            earlier,
            same: 0,
            announced,
            shared,
            own,
            shortest_piece: MIN_PIECE_BYTES,
            limit: BODY_LIMIT,
        }
    }

    /// Takes a body of up to `limit` bytes, in place of [`BODY_LIMIT`].
    pub fn with_limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Lets a test reach with small bodies what otherwise takes large ones.
    #[doc(hidden)]
    pub fn with_shortest_piece(self, shortest_piece: usize) -> Self {
        Self { shortest_piece, ..self }
    }

    pub fn push(&mut self, mut chunk: &[u8]) -> Result<(), NoRoom> {
        while let Some(earlier) = self.earlier.filter(|_| !chunk.is_empty()) {
            let known = earlier.body.rest_of_piece(self.same);
            let size = known.len().min(chunk.len()).min(COMPARED_AT_ONCE.min(self.shortest_piece));
            if size == 0 || known[..size] != chunk[..size] {
                self.stop_comparing()?;
                break;
            }
            (self.same, chunk) = (self.same + size, &chunk[size..]);
        }
        self.append(chunk)
    }

    pub fn finish(mut self) -> Result<Body, NoRoom> {
        self.stop_comparing()?;
        self.own.shrink_to_fit();
        self.shared.push(self.own.into());
        Ok(self.shared)
    }

    /// Shares the messages that were the same, and copies what is left of the same bytes.
    fn stop_comparing(&mut self) -> Result<(), NoRoom> {
        let Some(Request { body, messages, .. }) = self.earlier.take() else { return Ok(()) };
        let begun = &messages[..messages.partition_point(|span| span.start <= self.same)];
        // The fields after the messages, such as the tools, are mostly the same again.
        self.shared.known = self.same + body.size() - messages.last().map_or(0, |span| span.end);
        let cut = begun.last().map_or(0, |span| span.start);
        for (whole, part) in body.pieces().iter().zip(body.slices(0..cut)) {
            match part.len() {
                size if size < self.shortest_piece => break,
                // A slice would keep all the rest of its piece in memory.
                size if size < whole.len() / 8 * 7 => {
                    let mut copy = Vec::new();
                    copy.try_reserve_exact(size).map_err(|_| NoRoom::Memory)?;
                    copy.extend_from_slice(&part);
                    self.shared.push(copy.into());
                }
                _ => self.shared.push(part),
            }
        }
        body.slices(self.shared.size()..self.same).try_for_each(|part| self.append(&part))
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), NoRoom> {
        let (size, room) =
            (self.own.len() + bytes.len(), self.limit.saturating_sub(self.shared.size()));
        if size > room {
            return Err(NoRoom::Limit);
        }
        if size > self.own.capacity() {
            let announced = self.announced.saturating_sub(self.shared.size());
            // Never much on the word of a client that sends nothing.
            let wanted = if announced >= size { announced.min(size * 64) } else { size * 2 };
            let more = wanted.min(room) - self.own.len();
            self.own.try_reserve_exact(more).map_err(|_| NoRoom::Memory)?;
        }
        self.own.extend_from_slice(bytes);
        Ok(())
    }
}

/// Less than this is copied again, since each piece costs a little on every request.
const MIN_PIECE_BYTES: usize = 128 << 10;
const COMPARED_AT_ONCE: usize = 8 << 10;

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn body_of(messages: &[String], attribution: usize) -> Vec<u8> {
        let messages = messages.join(", ");
        format!(r#"{{"model":"m","messages":[{messages}],"system":"{attribution}"}}"#).into_bytes()
    }

    #[test]
    fn a_body_is_what_was_sent_however_its_history_changes_and_arrives() {
        let mut rng = fastrand::Rng::with_seed(2);
        let (mut messages, mut earlier, mut most_pieces) = (Vec::new(), None::<Request>, 0);
        for round in 0..3_000 {
            let message = format!(r#"{{"text":"{}"}}"#, round.to_string().repeat(rng.usize(..40)));
            match rng.u8(..40) {
                0 => messages.truncate(rng.usize(..=messages.len())),
                1 => messages.insert(rng.usize(..=messages.len()), message),
                2 => {}
                _ => messages.push(message),
            }
            let mut sent = body_of(&messages, rng.usize(..3));
            let damaged = rng.u8(..10) == 0;
            if damaged {
                sent.truncate(rng.usize(..sent.len()));
            }
            let announced = rng.choice([0, 5, sent.len(), usize::MAX]).unwrap();
            let mut intake = BodyReader::new(earlier.as_ref(), announced).with_shortest_piece(64);
            sent.chunks(rng.usize(1..500)).for_each(|chunk| intake.push(chunk).unwrap());
            let body = intake.finish().unwrap();
            assert_eq!(body.pieces().concat(), sent);
            most_pieces = most_pieces.max(body.pieces().len());

            let request = Request::split(body, "messages", earlier.as_ref());
            assert_eq!(request.is_err(), damaged);
            if let Ok(request) = request {
                let found = (0..request.message_count()).map(|it| request.message(it).unwrap());
                assert_eq!(found.collect::<Vec<_>>(), messages);
                let mut splice = crate::Splice::new(&request);
                splice.keep(0..messages.len());
                assert_eq!(splice.finish().joined(), sent);
                earlier = Some(request);
            }
        }
        assert!(most_pieces > 20);
    }

    #[test]
    fn the_requests_of_a_growing_history_take_little_more_memory_than_the_last() {
        let (mut messages, mut requests) = (Vec::new(), Vec::<Request>::new());
        for round in 0..100 {
            messages.push(format!(r#"{{"text":"{}"}}"#, "x".repeat(50_000)));
            let mut intake = BodyReader::new(requests.last(), 0);
            intake.push(&body_of(&messages, round)).unwrap();
            requests.push(
                Request::split(intake.finish().unwrap(), "messages", requests.last()).unwrap(),
            );
        }
        let pieces = requests[97..].iter().flat_map(|request| request.body.pieces());
        let distinct: HashSet<_> = pieces.map(|piece| (piece.as_ptr(), piece.len())).collect();
        let held: usize = distinct.iter().map(|(_, size)| size).sum();
        assert!(held < requests[99].body.size() / 5 * 6, "{held}");
    }
}

//! A body that is sent without being copied into one buffer.

use bytes::Bytes;

/// A body in pieces, most of them slices of the client's own.
#[derive(Clone, Debug, Default)]
pub struct Pieces(pub Vec<Bytes>);

impl Pieces {
    pub fn size(&self) -> usize {
        self.0.iter().map(Bytes::len).sum()
    }

    pub fn joined(&self) -> Bytes {
        match self.0.as_slice() {
            [whole] => whole.clone(),
            pieces => pieces.concat().into(),
        }
    }
}

impl From<Bytes> for Pieces {
    fn from(whole: Bytes) -> Self {
        Self(vec![whole])
    }
}

//! The Messages API as bytes: split, splice, and tap replies.

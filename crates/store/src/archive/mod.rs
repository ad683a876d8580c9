//! The messages that summaries replaced, searchable.

//! When to summarise and when to keep a cache warm.

//! What Claude Code's requests mean: their class, canonical form and the state to carry.

//! How Codex talks to the Responses API.

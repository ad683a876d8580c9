//! Claude Code as a program: launch, settings, hooks, transcripts and the MCP server.

pub mod transcript;

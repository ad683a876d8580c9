//! Claude Code as a program: launch, settings, hooks, transcripts and the MCP server.

pub mod additions;
pub mod environment;
pub mod hook;
pub mod introduction;
pub mod launch;
pub mod mcp;
pub mod settings_file;
pub mod setup;
pub mod slash;
pub mod supervise;
pub mod swap;
pub mod transcript;

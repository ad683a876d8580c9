//! What fills a conversation's context, as `pauseless context` and the dashboard show it.

use std::fmt;

use config::units::{Tokens, counted};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The API counts only the whole prompt, in `tokens`. The parts are estimates that add up to it.
#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
pub struct Context {
    pub tokens: u64,
    pub system: u64,
    pub tools: u64,
    /// The instruction files, all together.
    pub instructions: u64,
    pub summary: u64,
    pub carried: u64,
    pub prompts: u64,
    pub replies: u64,
    pub results: u64,
    /// The servers whose tools are part of `tools`, largest first.
    pub mcp_servers: Vec<McpServer>,
    pub instruction_files: Vec<InstructionFile>,
    pub largest_results: Vec<ToolResult>,
}

#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
pub struct McpServer {
    pub name: String,
    /// The number of its tools whose definitions are in the context.
    pub tools: usize,
    pub tokens: u64,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct InstructionFile {
    pub name: String,
    pub tokens: u64,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub struct ToolResult {
    pub tool: String,
    /// The file, command or query that the tool was called with.
    pub subject: String,
    pub tokens: u64,
}

impl fmt::Display for Context {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let servers = self.mcp_servers.iter().map(|it| {
            (it.tokens, format!("MCP server {}, {}", it.name, counted(it.tools, "tool", "tools")))
        });
        let files = self.instruction_files.iter().map(|it| (it.tokens, it.name.clone()));
        let results = self
            .largest_results
            .iter()
            .map(|it| (it.tokens, format!("{} {}", it.tool, it.subject)));
        let parts = [
            (self.system, "System prompt", Vec::<(u64, String)>::new()),
            (self.tools, "Tool definitions", servers.collect()),
            (self.instructions, "Instruction files", files.collect()),
            (self.summary, "Summary", Vec::new()),
            (self.carried, "Carried beside the summary", Vec::new()),
            (self.prompts, "Prompts and reminders", Vec::new()),
            (self.replies, "Replies and tool calls", Vec::new()),
            (self.results, "Tool results, and the largest of them", results.collect()),
        ];
        let size = |tokens| Tokens(tokens).to_string();
        write!(f, "The last request had {} tokens. The parts are estimates.", size(self.tokens))?;
        for (tokens, name, details) in parts.into_iter().filter(|(tokens, ..)| *tokens > 0) {
            let percent = 100.0 * tokens as f64 / self.tokens as f64;
            write!(f, "\n{:>6} {percent:>3.0}%  {name}", size(tokens))?;
            for (tokens, name) in details {
                write!(f, "\n{:>19}  {}", size(tokens), one_line(&name))?;
            }
        }
        Ok(())
    }
}

/// A name comes from a tool call or a server, so it may be long or hold a terminal's codes.
fn one_line(name: &str) -> String {
    let mut chars = name.chars().map(|c| if c.is_control() { ' ' } else { c });
    let line: String = chars.by_ref().take(MAX_NAME_CHARS).collect();
    if chars.next().is_some() { line + "…" } else { line }
}

const MAX_NAME_CHARS: usize = 100;

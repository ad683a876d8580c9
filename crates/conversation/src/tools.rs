//! Finding the MCP servers' share of the tool definitions in a request.

use wire::json::{self, Object};

use crate::History;

/// One tool of an MCP server, with the size of its definition.
pub struct McpTool {
    pub server: String,
    pub bytes: u64,
}

/// The MCP tools that the request defines, in its list of tools or in its opening messages.
pub fn mcp_tools(history: &History) -> Vec<McpTool> {
    let (request, field) = (history.request(), history.format().fields().tools);
    let opening = 0..history.opening_count();
    let in_messages = opening.filter_map(|it| Object::parse(request.message(it)?)?.get(field));
    let lists = request.field(field).into_iter().chain(in_messages);
    let mut tools = Vec::new();
    for definition in lists.filter_map(json::elements).flatten() {
        let fields = Object::parse(definition).unwrap_or_default();
        let name = fields.text("name").unwrap_or_default();
        let Some(name) = name.strip_prefix("mcp__") else { continue };
        let server = name.split_once("__").map_or(name, |(server, _)| server);
        // A namespace holds the definitions of one server's tools.
        let members = fields.get(field).and_then(json::elements).unwrap_or(vec![definition]);
        let tool = |json: &str| McpTool { server: server.into(), bytes: json.len() as u64 };
        tools.extend(members.into_iter().map(tool));
    }
    tools
}

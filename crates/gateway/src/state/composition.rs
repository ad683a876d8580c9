//! What fills a conversation's context. The API counts only the whole prompt, so that count is
//! divided among the parts by their share of the text.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use control::context::{Context, InstructionFile, McpServer, ToolResult};
use conversation::view::Summary;
use conversation::{Dialect, History, JsonString, Part, Role};
use engine::view::ResolvedView;

use super::{Conversation, Core};
use crate::refusal::Refusal;

/// Returns `None` once the conversation's last request is no longer in memory. This reads the disk.
pub fn of(core: &Core, conversation: &Conversation) -> Result<Option<Context>, Refusal> {
    let answered = conversation.inspect_machine(core, |machine, cx| {
        let (request, view) = machine.answered_request()?;
        Some((request.clone(), view.clone(), machine.status(cx).sent_tokens))
    });
    let Some((request, view, tokens)) = answered else { return Ok(None) };
    let summary = match view.base() {
        Some(base) => core.storage.checkpoints.summary(base.checkpoint.key)?,
        None => None,
    };
    let (history, dialect) = (&request.history, core.client_of(&conversation.session).dialect());
    let whole = view.full_weight(history).max(1);
    let share = |weight: u64| weight * tokens / whole;
    let mut context = Context { tokens, ..weigh(history, &view, summary, share) };
    context.mcp_servers = mcp_servers(history, share);
    separate_instruction_files(&mut context, dialect, history, &view, share);
    Ok(Some(context))
}

/// `share` turns a weight into tokens.
fn weigh(
    history: &History,
    view: &ResolvedView,
    summary: Option<Summary>,
    share: impl Fn(u64) -> u64,
) -> Context {
    let count = history.message_count();
    let fields = history.format().fields();
    let system = history.request().field_bytes(fields.system).map_or(0, |it| it.len() as u64);
    let summary = summary
        .map_or(0, |it| it.block.filter(|_| view.inserted.signed).unwrap_or(it.text).len() as u64);
    let opening = history.opening_count();
    let (cut, inserted) = (view.layout().cut, view.inserted.weight().saturating_sub(summary));
    // A swap restates those opening messages that still hold, as they came.
    let is_sent = |index: usize| {
        cut == 0 || view.inserted.messages().any(|it| Some(it) == history.request().message(index))
    };
    let sent_weight = |index| if is_sent(index) { history.weight(index..index + 1) } else { 0 };
    let opening_weight: u64 = (0..opening).map(sent_weight).sum();
    let definitions = (0..opening).filter(|index| history.parts(*index).is_empty());
    let definitions: u64 = definitions.map(sent_weight).sum();
    let mut context = Context {
        system: share(system + opening_weight - definitions),
        tools: share(history.head_weight().saturating_sub(system) + definitions),
        summary: share(summary),
        carried: share(inserted.saturating_sub(opening_weight)),
        ..Context::default()
    };
    let mut calls = HashMap::new();
    for index in cut.max(opening)..count {
        let mut parts = history.parts(index);
        // An encrypted item has no readable parts, but it still takes room in the context.
        if parts.is_empty() {
            parts.push(Part::Text(JsonString::default()));
        }
        let all_parts: u64 = parts.iter().map(size).sum();
        for part in parts {
            let tokens = share(history.weight(index..index + 1) * size(&part) / all_parts);
            *match (part, history.role(index)) {
                (Part::Result { id, .. }, _) => {
                    let call = calls.get(&id).cloned().unwrap_or_default();
                    context.largest_results.push(ToolResult { tokens, ..call });
                    &mut context.results
                }
                (call @ Part::Call { id, tool, .. }, _) => {
                    let (tool, subject) = (tool.decode().into(), subject(call));
                    calls.insert(id, ToolResult { tool, subject, tokens: 0 });
                    &mut context.replies
                }
                (_, Role::Assistant) => &mut context.replies,
                (_, Role::User | Role::System) => &mut context.prompts,
            } += tokens;
        }
    }
    context.largest_results.sort_by_key(|result| Reverse(result.tokens));
    context.largest_results.truncate(LARGEST);
    context
}

fn mcp_servers(history: &History, share: impl Fn(u64) -> u64) -> Vec<McpServer> {
    let mut sums = BTreeMap::<String, (usize, u64)>::new();
    for tool in conversation::tools::mcp_tools(history) {
        let (tools, bytes) = sums.entry(tool.server).or_default();
        (*tools, *bytes) = (*tools + 1, *bytes + tool.bytes);
    }
    let server = |(name, (tools, bytes))| McpServer { name, tools, tokens: share(bytes) };
    let mut servers: Vec<_> = sums.into_iter().map(server).collect();
    servers.sort_by_key(|server| Reverse(server.tokens));
    servers
}

/// Moves the instruction files out of the parts whose messages hold them.
fn separate_instruction_files(
    context: &mut Context,
    dialect: &dyn Dialect,
    history: &History,
    view: &ResolvedView,
    share: impl Fn(u64) -> u64,
) {
    let (mut sums, opening) = (BTreeMap::<String, u64>::new(), history.opening_count());
    let mut take_from = |holder: &mut u64, parts: Vec<Part>| {
        for part in parts {
            let Part::Text(text) = part else { continue };
            for (name, bytes) in dialect.instruction_files(&text.decode()) {
                let tokens = share(bytes as u64).min(*holder);
                *holder -= tokens;
                *sums.entry(name).or_default() += tokens;
            }
        }
    };
    for json in view.inserted.messages() {
        let is_opening = (0..opening).any(|it| history.request().message(it) == Some(json));
        take_from(
            if is_opening { &mut context.system } else { &mut context.carried },
            dialect.api().parts(json),
        );
    }
    for index in view.layout().cut..history.message_count() {
        match history.role(index) {
            Role::Assistant => {}
            _ if index < opening => take_from(&mut context.system, history.parts(index)),
            _ => take_from(&mut context.prompts, history.parts(index)),
        }
    }
    context.instructions = sums.values().sum();
    context.instruction_files =
        sums.into_iter().map(|(name, tokens)| InstructionFile { name, tokens }).collect();
    context.instruction_files.sort_by_key(|file| Reverse(file.tokens));
}

/// A part's size is never 0, so that a message with only hidden thinking still counts.
fn size(part: &Part) -> u64 {
    part.size().max(1) as u64
}

/// A tool call's file, command or query, in the words that the archive uses for it.
fn subject(call: Part) -> String {
    let body: String = call.render().skip(1).collect();
    store::archive::subject(&body).unwrap_or_default()
}

const LARGEST: usize = 6;

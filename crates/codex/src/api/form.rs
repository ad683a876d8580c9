//! The types of item in the Responses API.

use conversation::Role;
use wire::json::Object;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Message(Role),
    Reasoning,
    /// A call that the client answers.
    Call,
    /// A call that the server has run, such as a web search.
    ServerCall,
    Output,
    /// An output with no call, by which the client states the thread's goal.
    Goal,
    /// Any other named output with no call. It starts a turn with a task from another thread or a
    /// schedule.
    Delegation,
    AgentMessage,
    /// A change of the effort.
    Configuration,
    Compaction,
    CompactionTrigger,
    /// Tool definitions, and whatever a later client adds.
    Other,
}

impl Form {
    pub fn of(fields: &Object) -> Option<Self> {
        let has_call_id = fields.text("call_id").is_some();
        let is_servers = fields.text("execution").is_some_and(|it| it == "server");
        Some(match &*fields.text("type").unwrap_or("message".into()) {
            "message" => Self::Message(match &*fields.text("role")? {
                "user" => Role::User,
                "assistant" => Role::Assistant,
                _ => Role::System,
            }),
            "reasoning" => Self::Reasoning,
            "agent_message" => Self::AgentMessage,
            "configuration_update" => Self::Configuration,
            "compaction" | "compaction_summary" | "context_compaction" => Self::Compaction,
            "compaction_trigger" => Self::CompactionTrigger,
            _ if is_servers => Self::ServerCall,
            name if name.ends_with("_call") && has_call_id => Self::Call,
            name if name.ends_with("_call") => Self::ServerCall,
            name if name.ends_with("_output") => match fields.text("name").as_deref() {
                Some("goal_objective") if !has_call_id => Self::Goal,
                Some(_) if !has_call_id => Self::Delegation,
                _ => Self::Output,
            },
            _ => Self::Other,
        })
    }

    pub fn content_field(self) -> &'static str {
        match self {
            Self::Output | Self::Goal | Self::Delegation => "output",
            Self::Reasoning => "summary",
            _ => "content",
        }
    }
}

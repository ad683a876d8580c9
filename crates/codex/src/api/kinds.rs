//! The labels that Codex gives to the blocks of its messages, and how long each kind holds.

use conversation::{Part, Role};

use super::form::Form;

/// What a swap does with a block from before the cut.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lifespan {
    /// The user typed the block.
    Dialogue,
    /// The block is in the user's role, and nothing says who wrote it.
    Unattributed,
    /// The block told of something that is over.
    Event,
    /// The block says that the user has interrupted the turn.
    Interruption,
    /// The block holds until the turn is over.
    Turn,
    /// The newest block of its kind states all that holds.
    Snapshot,
    /// The block may change only a part of what came before, so all of its kind are kept in order.
    Delta,
    Hook,
}

pub fn lifespan(form: Form, kind: &str) -> Lifespan {
    let is_one_of = |prefixes: &[&str]| prefixes.iter().any(|prefix| kind.starts_with(prefix));
    match kind {
        USER_TEXT if form == Form::Message(Role::User) => Lifespan::Dialogue,
        UNKNOWN if form == Form::Message(Role::User) => Lifespan::Unattributed,
        INTERRUPTION => Lifespan::Interruption,
        _ if kind.starts_with("goal.") => Lifespan::Turn,
        _ if is_one_of(&SNAPSHOTS) => Lifespan::Snapshot,
        _ if is_one_of(&EVENTS) || is_from_other_agent(kind) => Lifespan::Event,
        _ if kind.starts_with("hooks.") => Lifespan::Hook,
        _ => Lifespan::Delta,
    }
}

/// Whether the client adds blocks of this kind by itself, beside what starts a turn.
pub fn is_context(kind: &str) -> bool {
    let starts_a_turn = ["user.", "shell.", "compaction.", UNKNOWN];
    !starts_a_turn.iter().any(|prefix| kind.starts_with(prefix)) && !is_from_other_agent(kind)
}

/// Whether blocks of this kind say the same in every thread, and so are not worth archiving.
pub fn is_boilerplate(kind: &str) -> bool {
    is_context(kind) && !["hooks.", "goal.", INTERRUPTION].iter().any(|it| kind.starts_with(it))
}

pub fn is_from_other_agent(kind: &str) -> bool {
    kind.starts_with("multi_agent.inter_agent") || kind == "multi_agent.subagent_notification"
}

/// Whether the client says that this block takes the place of all earlier ones of its kind. It says
/// so first, before any text that it quotes.
pub fn replaces_earlier(text: &str) -> bool {
    let is_wrapper = |line: &&str| line.is_empty() || line.starts_with(['<', '#']);
    let first = text.lines().map(str::trim).find(|line| !is_wrapper(line)).unwrap_or_default();
    (first.starts_with("These ") && first.contains(" replace all previously provided "))
        || (first.starts_with("The previously provided ") && first.ends_with(" no longer apply."))
}

/// The kind of a block that has no label, as with a custom provider or an older client.
pub fn guess(form: Form, part: &Part) -> &'static str {
    let (Form::Message(Role::User), Part::Text(text)) = (form, part) else { return UNKNOWN };
    let text = text.0.trim_start_matches('"');
    let known = OPENINGS.iter().find(|(opening, _)| text.starts_with(opening));
    known.map_or(USER_TEXT, |(_, kind)| kind)
}

pub const USER_TEXT: &str = "user.text";
pub const AGENTS_MD: &str = "agents_md.instructions";
pub const AGENTS_MD_OPENING: &str = "# AGENTS.md instructions";
pub const ENVIRONMENT: &str = "environments.environment_context";
pub const BASE_INSTRUCTIONS: &str = "model.base_instructions";
pub const CLIENT_SUMMARY: &str = "compaction.summary";
pub const INTERRUPTION: &str = "generic.turn_aborted";
pub const INTERRUPTION_OPENING: &str = "<turn_aborted>";
pub const UNKNOWN: &str = "unknown";

const SNAPSHOTS: [&str; 9] = [
    "collaboration_mode.",
    "current_time.",
    "exec.command_sessions",
    "model_switch.",
    "multi_agent.mode_instructions",
    "rollout_budget.",
    "token_budget.context_window",
    "usage_limits.",
    "user.goal",
];
/// The kinds of event. `user.` is listed for images and the like, since typed text is matched
/// before this list.
const EVENTS: [&str; 4] = ["compaction.", "images.", "shell.", "user."];
const OPENINGS: [(&str, &str); 8] = [
    ("Another language model started to solve this problem", CLIENT_SUMMARY),
    (AGENTS_MD_OPENING, AGENTS_MD),
    ("<environment_context>", ENVIRONMENT),
    ("<skill>", "skills.selected_skill_instructions"),
    (INTERRUPTION_OPENING, INTERRUPTION),
    ("<user_shell_command>", "shell.user_command"),
    ("<subagent_notification>", "multi_agent.subagent_notification"),
    ("<hook_prompt", UNKNOWN),
];

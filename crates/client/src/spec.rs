//! The constants of one client's program.

use control::handoff::Environment;
use engine::cost::SummarySizes;

#[derive(Debug)]
pub struct AppSpec {
    /// The command that starts the client.
    pub program: &'static str,
    /// The argument that stands between the command and a session's id, to resume that session.
    pub resume_argument: &'static str,
    /// The variable in which the client names the session to its MCP servers and shell commands.
    pub session_variable: &'static str,
    /// The variable that sets the client's base URL, if the client has such a variable.
    pub base_url_variable: Option<&'static str>,
    /// The variable that moves the client's folder of settings, and with it the stored login.
    pub config_variable: &'static str,
    /// The variables from which the client takes a credential.
    pub secret_variables: &'static [&'static str],
    /// The one among the secret variables that holds a subscription's login. If the client has none,
    /// a fork may always try the client's stored login, and the fork's command must check that this
    /// login is the session's.
    pub login_variable: Option<&'static str>,
    /// Further variables that a fork must have with the same values as its session.
    pub fork_variables: &'static [&'static str],
    /// One process of the client can have several sessions open.
    pub shares_process: bool,
    /// A hook can put off the client's own compaction without ending the turn.
    pub defers_compaction: bool,
    /// The sizes with which `estimate` prices the client's compactions and the gateway's swaps.
    pub summary_sizes: SummarySizes,
    pub mcp: MetaKeys,
}

impl AppSpec {
    /// Collects what a handoff needs from an environment. `variable` looks up one of its variables.
    pub fn environment(&self, variable: impl Fn(&str) -> Option<String>) -> Environment {
        let own = self.fork_variables.iter().copied().chain([self.config_variable]);
        Environment::read(own, self.secret_variables, self.base_url_variable, variable)
    }
}

/// The keys that a client uses in the `_meta` objects of MCP.
#[derive(Debug)]
pub struct MetaKeys {
    /// The key that makes the client offer a tool at once, and not only after a tool search.
    pub always_load: Option<&'static str>,
    pub caller: Caller,
}

/// The keys by which an MCP call tells which conversation has made it.
#[derive(Debug)]
pub enum Caller {
    /// The call has the id of the model's tool call under this key.
    CallId(&'static str),
    /// The call names its session and its thread. A thread other than the session's own is a subagent.
    Named { session: &'static str, thread: &'static str },
}

//! Claude Code's hook protocol: from its payload to a call of the gateway, and back.

use std::path::{Path, PathBuf};

use client::Hook;
use client::hook::Payload;
use config::Paths;
use control::hook::{Call, ClientFacts, HookEvent, HookResponse};
use conversation::Dialect;
use serde_json::Value;

use crate::api::ClaudeDialect;
use crate::app::setup::{Originals, limits};
use crate::app::transcript::read_recent_name;
use crate::app::{env, environment, settings_file, slash};

pub struct ClaudeHook(pub Payload);

impl Hook for ClaudeHook {
    fn call(&self) -> Option<Call> {
        let client_id = ClaudeDialect.spec().client_id;
        let Self(payload) = self;
        let event = payload.event(slash::parse)?;
        let var = |name: &str| std::env::var(name).ok();
        let is_set = |name: &str| var(name).is_some_and(|value| env::is_true(&value));
        let tokens = |name| var(name)?.trim().parse().ok();
        let folder = var(env::PROJECT_DIR).map_or_else(|| payload.cwd.clone(), PathBuf::from);
        let pid = var(env::CLIENT_PID).and_then(|pid| pid.parse().ok());
        let limits = limits::of_running_client(&folder, pid, var);
        let name = match event {
            // `/rename` calls no hook, and the hook for a session's end has no name in it, so the
            // transcript is read.
            HookEvent::End { .. } => payload.transcript_path.as_deref().and_then(read_recent_name),
            _ => payload.session_title.clone(),
        };
        let client = ClientFacts {
            pid,
            folder,
            worktree: worktree(&payload.cwd).map(Path::to_owned),
            name,
            transcript: payload.transcript_path.clone(),
            attended: is_set(env::ATTENDED),
            compaction_off: env::NO_AUTO_COMPACT
                .into_iter()
                .chain([env::USER_AUTO_COMPACT_OFF])
                .any(is_set),
            idle_compaction_off: is_set(env::USER_IDLE_COMPACTION_OFF),
            sends_when_blocked: limits::sends_when_blocked(var),
            idle_floor: tokens(env::IDLE_FLOOR),
            limits,
        };
        let mut process = payload.process(client_id);
        process.iter_mut().for_each(|process| _ = process.variables.0.remove(env::ENV_FILE));
        Some(Call { process, ..Call::new(client_id, payload.session_id.clone(), event, client) })
    }

    fn misuse(&self) -> Option<String> {
        slash::misuse(&self.0.prompt_text()?)
    }

    fn prepare(&self, paths: &Paths, call: &Call) {
        if matches!(call.event, HookEvent::Start { .. }) {
            settings_file::sweep(paths);
            if let Some(originals) = Originals::inherited() {
                _ = originals.restore_in_shell();
                _ = environment::refresh_bundle(paths, &originals);
            }
        }
    }

    fn bypass(&self, paths: &Paths) -> Option<client::Bypass> {
        super::bypass::of_hook(paths)
    }

    fn blocked_reason(&self, call: &Call) -> Option<String> {
        let is_misled = call.event == HookEvent::Prompt
            && Originals::inherited()?.hides_base_url(call.client.pid?);
        is_misled.then(|| {
            format!(
                "this session was started with its own {}, which `pauseless enable` overrides, so \
                 your key would go to another upstream. Start it with `pauseless run` in place of \
                 `claude`.",
                env::BASE_URL
            )
        })
    }

    fn output(&self, reply: HookResponse) -> Option<Value> {
        self.0.output(reply)
    }
}

/// The session that the input of a status line command names.
pub fn read_status_input(input: &[u8]) -> Option<String> {
    let input: Value = serde_json::from_slice(input).ok()?;
    Some(input.get("session_id")?.as_str()?.to_owned())
}

/// The worktree of the client's own making that a folder is in.
pub(crate) fn worktree(folder: &Path) -> Option<&Path> {
    folder
        .ancestors()
        .find(|path| path.parent().is_some_and(|it| it.ends_with(".claude/worktrees")))
}

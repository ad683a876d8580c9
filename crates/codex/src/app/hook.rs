//! Codex's hook protocol: from its payload to a call of the gateway, and back.

use std::os::unix::process::parent_id;
use std::path::PathBuf;

use client::Hook;
use client::hook::Payload;
use config::{Paths, Settings, routes};
use control::hook::{Call, ClientFacts, HookEvent, Reply};
use serde_json::Value;

use super::route::BASE_URL;
use super::setup::Setup;
use super::{commands, env, residency, rollout};

pub struct CodexHook {
    payload: Payload,
    /// `None` if Codex's settings cannot be read.
    setup: Option<Setup>,
}

impl CodexHook {
    pub fn read(input: &[u8]) -> Option<Self> {
        let payload: Payload = serde_json::from_slice(input).ok()?;
        Some(Self { setup: Setup::of_process(parent_id(), &payload.cwd).ok(), payload })
    }

    /// A subagent's hooks name its own.
    fn session_rollout(&self) -> Option<PathBuf> {
        let Payload { transcript_path, agent_id, session_id, .. } = &self.payload;
        let named = transcript_path.as_ref()?;
        if agent_id.is_some() { rollout::find(named, session_id) } else { Some(named.clone()) }
    }
}

impl Hook for CodexHook {
    fn call(&self) -> Option<Call> {
        let Self { payload, setup } = self;
        let event = match payload.hook_event_name.as_str() {
            // What a subagent is sent is no prompt of the user's, nor its turn the session's.
            "UserPromptSubmit" | "Interrupt" if payload.agent_id.is_some() => return None,
            "Interrupt" => HookEvent::TurnOver,
            _ => payload.event(commands::parse)?,
        };
        let is_quick = matches!(event, HookEvent::ToolDone { .. });
        let named_in = setup.as_ref().filter(|_| !is_quick);
        let client = ClientFacts {
            pid: Some(parent_id()),
            folder: payload.cwd.clone(),
            name: named_in.and_then(|it| rollout::thread_name(&it.home, &payload.session_id)),
            transcript: self.session_rollout(),
            attended: setup.as_ref().is_none_or(|setup| !setup.args.is_headless()),
            limits: setup.as_ref().map(Setup::limits).unwrap_or_default(),
            ..ClientFacts::default()
        };
        let mut call = Call::new(payload.session_id.clone(), event, client);
        call.process = payload.process();
        if let Some(process) = &mut call.process {
            process.variables.0.insert(env::CLIENT_PID.into(), parent_id().to_string());
        }
        Some(call)
    }

    /// After `enable`, the user may sign in to another workspace. `run` has looked before the start.
    fn blocked_reason(&self, call: &Call) -> Option<String> {
        let is_plain = call.event == HookEvent::Prompt && std::env::var_os(env::GATEWAY).is_none();
        let setup = self.setup.as_ref().filter(|_| is_plain)?;
        let paths = Paths::discover().ok()?;
        let settings = Settings::load(&paths).ok()?;
        let (url, _) = setup.routing(&format!("/{BASE_URL}"))?;
        let is_led_here = url.starts_with(&routes::base_url(settings.listen.address(), None));
        let reason = match is_led_here.then(|| residency::check(&paths, &settings, setup))? {
            Ok(has_residency) => has_residency.then_some(residency::WOULD_BE_LOST)?.to_owned(),
            Err(error) if residency::is_workspace_login(setup) => residency::unknown(&error),
            Err(_) => return None,
        };
        Some(format!("{reason}. Run `pauseless disable --agent codex`, and start Codex again."))
    }

    fn output(&self, mut reply: Reply) -> Option<Value> {
        for text in reply.notices.iter_mut().chain(&mut reply.block) {
            *text = commands::respell(text);
        }
        // To stop a compaction would end the turn.
        reply.block.take_if(|_| self.payload.hook_event_name == "PreCompact");
        self.payload.output(reply)
    }
}

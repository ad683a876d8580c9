//! Codex's hook protocol: from its payload to a call of the gateway, and back.

use std::os::unix::process::parent_id;
use std::path::PathBuf;

use client::hook::Payload;
use client::{Bypass, Hook};
use config::{Paths, Settings};
use control::hook::{Call, ClientFacts, HookEvent, HookResponse};
use conversation::Dialect;
use serde_json::Value;

use super::provider::Provider;
use super::setup::Setup;
use super::{commands, env, residency, rollout, route, thread};
use crate::api::CodexDialect;

pub struct CodexHook {
    payload: Payload,
    /// `None` if Codex's settings cannot be read.
    setup: Option<Setup>,
    /// What to tell the user about a prompt that is nearly a command.
    hint: Option<&'static str>,
}

impl CodexHook {
    pub fn read(input: &[u8]) -> Option<Self> {
        let payload: Payload = serde_json::from_slice(input).ok()?;
        let mut setup = Setup::of_process(parent_id(), &payload.cwd).ok();
        if let Some(setup) = &mut setup {
            setup.thread_provider =
                payload.transcript_path.as_deref().and_then(thread::provider_id);
        }
        let is_typed = payload.hook_event_name == "UserPromptSubmit" && payload.agent_id.is_none();
        let fields = is_typed.then(|| serde_json::from_slice::<Value>(input).ok()).flatten();
        let hint = fields.and_then(|fields| commands::hint(fields["prompt"].as_str()?));
        Some(Self { payload, setup, hint })
    }

    /// The session's provider, and whether Codex sends its requests to the gateway.
    fn provider(&self, paths: &Paths) -> Option<(Provider, bool)> {
        let setup = self.setup.as_ref()?;
        let provider = Provider::chosen(setup)?;
        let is_served = route::is_in_use(paths, &Settings::load(paths).ok()?, setup, &provider);
        Some((provider, is_served))
    }

    /// The rollout of the session's main thread. A subagent's hooks name the subagent's own
    /// rollout.
    fn session_rollout(&self) -> Option<PathBuf> {
        let Payload { transcript_path, agent_id, session_id, .. } = &self.payload;
        let named = transcript_path.as_ref()?;
        if agent_id.is_some() { rollout::find(named, session_id) } else { Some(named.clone()) }
    }
}

impl Hook for CodexHook {
    fn call(&self) -> Option<Call> {
        let client_id = CodexDialect.spec().client_id;
        let Self { payload, setup, .. } = self;
        let event = match payload.hook_event_name.as_str() {
            // A subagent's prompt is not the user's, and the end of its turn is not the session's.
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
        let mut call = Call::new(client_id, payload.session_id.clone(), event, client);
        call.process = payload.process(client_id);
        if let Some(process) = &mut call.process {
            process.variables.0.insert(env::CLIENT_PID.into(), parent_id().to_string());
        }
        Some(call)
    }

    fn prepare(&self, paths: &Paths, call: &Call) {
        if let (HookEvent::Start { .. }, Some(setup), Some(rollout)) =
            (&call.event, &self.setup, &call.client.transcript)
        {
            _ = thread::record(paths, setup, &self.payload.session_id, rollout);
        }
    }

    /// After `enable`, an option can choose a provider whose base URL no file of Codex's holds.
    fn bypass(&self, paths: &Paths) -> Option<Bypass> {
        let (provider, is_served) = self.provider(paths)?;
        (provider != Provider::OpenAi && !is_served).then_some(Bypass::Elsewhere)
    }

    /// After `enable`, the user may sign in to another workspace. `run` has looked before the start.
    fn blocked_reason(&self, call: &Call) -> Option<String> {
        let is_plain = call.event == HookEvent::Prompt && std::env::var_os(env::GATEWAY).is_none();
        let setup = self.setup.as_ref().filter(|_| is_plain)?;
        let paths = Paths::discover().ok()?;
        let settings = Settings::load(&paths).ok()?;
        let (_, is_led_here) = self.provider(&paths)?;
        let reason = match is_led_here.then(|| residency::check(&paths, &settings, setup))? {
            Ok(has_residency) => has_residency.then_some(residency::WOULD_BE_LOST)?.to_owned(),
            Err(error) if residency::is_workspace_login(setup) => residency::unknown(&error),
            Err(_) => return None,
        };
        Some(format!("{reason}. Run `pauseless disable --agent codex`, and start Codex again."))
    }

    fn output(&self, mut reply: HookResponse) -> Option<Value> {
        reply.notices.extend(self.hint.map(str::to_owned));
        if self.payload.hook_event_name == "SessionStart"
            && Paths::discover().is_ok_and(|paths| self.bypass(&paths).is_some())
        {
            reply.notices.push(BYPASSED.into());
        }
        for text in reply.notices.iter_mut().chain(&mut reply.block) {
            *text = commands::with_command_syntax(text);
        }
        // A hook that blocked Codex's compaction would end the turn.
        reply.block.take_if(|_| self.payload.hook_event_name == "PreCompact");
        self.payload.output(reply)
    }
}

const BYPASSED: &str = "this session's provider is not behind the gateway, so it gets no summaries. \
    Start it with `pauseless run --agent codex`.";

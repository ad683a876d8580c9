//! A repository with handoffs, and sessions in it whose writer is a shell script.

use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use control::handoff::{Job, State};
use serde_json::{Value, json};
use sim::{Agent, AgentConfig, Config, Sim};
use testkit::{Home, Ran, eventually};

pub const REPLY: &str = "Task: Mend the parser\n\n### Current state\nThe lexer is half done.";

/// What tests do in a home, beyond what every test does.
pub trait Repository {
    fn try_git(&self, folder: &Path, args: &str) -> Ran;
    /// Runs git in the project. The arguments are split at spaces.
    fn git(&self, args: &str) -> String;
    /// Makes the project a repository on `main`, with one commit that has an empty HANDOFF.md.
    fn init(&self);
    /// Has the writer print this, whenever no file named `hold` is in the home.
    fn stand_in(&self, ending: Value);
    fn handoff(&self) -> String;
    fn jobs(&self) -> Vec<Job>;
    fn job_where(&self, session: &str, wanted: impl Fn(&Job) -> bool) -> Job;
    fn outcome(&self, session: &str) -> Job;
    /// How often the writer was started.
    fn writers(&self) -> usize;
}

impl Repository for Home {
    fn try_git(&self, folder: &Path, args: &str) -> Ran {
        Ran::of(self.program("git").current_dir(folder).args(args.split(' ')), "")
    }

    #[track_caller]
    fn git(&self, args: &str) -> String {
        self.try_git(&self.project, args).ok().trim_end().to_owned()
    }

    fn init(&self) {
        self.write(".gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n");
        self.install("notify-send", r#"echo "$@" >> "$HOME/notifications""#);
        self.install("osascript", r#"echo "$@" >> "$HOME/notifications""#);
        self.git("init -q -b main");
        self.write("project/src/parser.rs", "one\n");
        assert!(self.run(&["handoff", "init"]).ok().contains("Created"));
        self.git("add .");
        self.git("commit -qm start");
    }

    fn stand_in(&self, ending: Value) {
        self.write("ending", ending.to_string());
        let script = r#"cd "$HOME"; echo "$@" >> writers; env > writer-env
            while [ -e "$HOME/hold" ]; do sleep 0.05; done; cat ending"#;
        if !self.root.join("bin/claude").exists() {
            self.install("claude", script);
        }
    }

    fn handoff(&self) -> String {
        self.read("project/HANDOFF.md")
    }

    fn jobs(&self) -> Vec<Job> {
        serde_json::from_str(&self.run(&["handoff", "status", "--json"]).ok()).unwrap()
    }

    /// Waits until the session's newest job is as wanted.
    #[track_caller]
    fn job_where(&self, session: &str, wanted: impl Fn(&Job) -> bool) -> Job {
        let mut job = None;
        eventually("the job", || {
            let jobs = self.jobs().into_iter().filter(|job| job.session == session);
            job = jobs.max_by_key(|job| job.id).filter(&wanted);
            job.is_some()
        });
        job.unwrap()
    }

    #[track_caller]
    fn outcome(&self, session: &str) -> Job {
        self.job_where(session, |job| job.state.is_final())
    }

    fn writers(&self) -> usize {
        self.read("writers").lines().count()
    }
}

pub fn answer(text: &str) -> Value {
    json!({ "is_error": false, "stop_reason": "end_turn", "result": text })
}

pub fn error(status: u16, text: &str) -> Value {
    json!({ "is_error": true, "api_error_status": status, "result": text })
}

/// The simulator, and a home with a repository, a stand-in writer and a gateway.
pub fn start() -> (Sim, Home) {
    let sim = Sim::start(Config::default()).unwrap();
    let home = Home::new(&sim.url());
    home.init();
    // The line that tells of earlier sessions would stand beside every briefing.
    home.set(&[("storage.recall", "conversation")]);
    home.stand_in(answer(REPLY));
    home.serve();
    (sim, home)
}

/// A client, as the gateway sees it: a process, hooks, requests and a transcript.
pub struct Session<'a> {
    pub id: String,
    pub env: Vec<(&'static str, String)>,
    pub transcript: PathBuf,
    home: &'a Home,
    folder: PathBuf,
    agent: Agent,
    process: Child,
}

impl<'a> Session<'a> {
    pub fn new(home: &'a Home) -> Self {
        Self::with(home, &home.project, home.url(), AgentConfig::default())
    }

    pub fn with(home: &'a Home, folder: &Path, base_url: String, config: AgentConfig) -> Self {
        let agent = Agent::new(base_url.clone(), config);
        let id = agent.session().to_owned();
        let process = home.program("cat").stdin(Stdio::piped()).spawn().unwrap();
        let env = vec![("CLAUDE_PID", process.id().to_string()), ("ANTHROPIC_BASE_URL", base_url)];
        let transcript = home.write(&format!("transcripts/{id}.jsonl"), "");
        Self { id, env, transcript, home, folder: folder.to_owned(), agent, process }
    }

    /// Returns what the hook tells the model.
    pub fn hook(&self, event: &str, mut extra: Value) -> String {
        (extra["cwd"], extra["transcript_path"]) = (json!(self.folder), json!(self.transcript));
        let env: Vec<_> = self.env.iter().map(|(name, value)| (*name, value.as_str())).collect();
        let output = self.home.hook_with(event, &self.id, extra, &env);
        output["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default().to_owned()
    }

    pub fn begin(&self, source: &str) -> String {
        self.hook("SessionStart", json!({ "source": source }))
    }

    pub fn prompt(&mut self) -> String {
        let told = self.hook("UserPromptSubmit", json!({ "prompt": "go on" }));
        self.agent.prompt("go on");
        host::runtime().unwrap().block_on(self.agent.step());
        assert!(self.agent.errors.is_empty(), "{:?}", self.agent.errors);
        self.hook("Stop", json!({}));
        told
    }

    /// Enough for a handoff.
    pub fn work(mut self) -> Self {
        self.begin("startup");
        (0..3).for_each(|_| _ = self.prompt());
        self
    }

    pub fn end(&self) -> &Self {
        self.hook("SessionEnd", json!({ "reason": "prompt_input_exit" }));
        self
    }

    pub fn crash(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }

    #[track_caller]
    pub fn outcome(&self) -> Job {
        self.home.outcome(&self.id)
    }

    #[track_caller]
    pub fn wait_until(&self, state: State, note: &str) -> Job {
        let has_note = |job: &Job| job.note.as_deref().unwrap_or_default().contains(note);
        self.home.job_where(&self.id, |job| job.state == state && has_note(job))
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.crash();
    }
}

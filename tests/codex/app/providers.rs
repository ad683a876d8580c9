//! The real Codex on providers other than OpenAI's own. `scripts/e2e` runs these.

use std::sync::Arc;

use axum::routing::get;
use control::session::Conversation;
use serde_json::json;
use sim::{Config, Kind, Personality, Record, Script, Sim};
use testkit::codex::{self, Exec, KEY, Login};
use testkit::{Home, Ran};

const CONFIG: &str = ".codex/config.toml";
const CHOICE: &str = "model_provider = 'corp'\n";

/// `vendor` stands for OpenAI and Anthropic, and `server` for the provider.
struct Rig {
    vendor: Sim,
    server: Sim,
    home: Home,
}

impl Rig {
    fn new(personality: Personality) -> Self {
        let vendor = Sim::start(Config::default()).unwrap();
        let server = Sim::start(Config { personality, ..Config::default() }).unwrap();
        let home = Home::new(&vendor.url());
        home.set(&[("log.level", "debug")]);
        home.install_codex(Login::ApiKey, &vendor);
        Self { vendor, server, home }
    }

    fn configure(&self, settings: &str, tables: &str) {
        self.home.write(CONFIG, format!("{settings}\n{}\n{tables}", self.home.read(CONFIG)));
    }

    fn requests(&self, kind: Kind) -> Vec<Arc<Record>> {
        self.server.records_where(|it| it.kind == kind && it.status == 200)
    }

    fn session(&self, id: &str) -> Conversation {
        self.home.client().get(&format!("/sessions/{id}")).unwrap()
    }

    /// Runs a thread past the window of 272k, and returns its id.
    fn outgrow(&self, options: &[&str]) -> String {
        self.server.on("work", Script::new().parallel_loop(16, 3, 26_000).answer("worked"));
        let exec = Exec::run(self.home.codex(options), &["work"]);
        assert_eq!(exec.answer(), "worked");
        assert!(self.session(exec.thread()).outgrown);
        exec.thread().to_owned()
    }

    /// Returns the one request that plain Codex then makes.
    fn release_and_resume(&self, thread: &str, options: &[&str]) -> Arc<Record> {
        let mut release = self.home.command(&["release", thread]);
        Ran::of(release.env("CORP_KEY", codex::PROVIDER_SECRETS[0]), "").ok();
        assert!(!self.session(thread).outgrown);
        self.server.on("go on", Script::new().answer("went on"));
        let resumed = Exec::run(self.home.plain_codex(options), &["resume", "--last", "go on"]);
        assert_eq!((resumed.answer(), resumed.thread()), ("went on", thread));
        self.requests(Kind::Ordinary).pop().unwrap()
    }

    /// Each request had the provider's key, header and query, and nothing else got any of them.
    fn assert_secrets_stayed(&self) {
        self.server.records().iter().for_each(|record| codex::assert_signed_for_provider(record));
        let elsewhere = self.vendor.records_where(|it| !it.path.starts_with("/backend-api/"));
        assert!(elsewhere.is_empty(), "{elsewhere:?}");
        for secret in codex::PROVIDER_SECRETS {
            assert_eq!(self.home.files_holding(secret), Vec::<std::path::PathBuf>::new());
        }
    }
}

#[test]
#[ignore = "needs the real client"]
fn a_custom_provider_is_summarised_within_its_window_and_resumed() {
    let rig = Rig::new(Personality::lenient());
    rig.configure(&format!("{CHOICE}model_context_window = 80000"), &codex::provider(&rig.server));
    rig.server.on("work", Script::new().bash_loop(24, 26_000).answer("worked"));
    let exec = Exec::run(rig.home.codex(&[]), &["work"]);
    assert_eq!(exec.answer(), "worked");
    let session = rig.session(exec.thread());
    assert!(session.swaps >= 2 && session.pauses == 0, "{session:?}");
    assert!(session.threshold.is_some_and(|tokens| tokens < 72_000), "{session:?}");
    assert!(rig.requests(Kind::ClientCompaction).is_empty());

    let resumed = Exec::run(rig.home.codex(&[]), &["resume", "--last", "again"]);
    resumed.answer();
    assert_eq!(resumed.thread(), exec.thread());
    assert!(rig.requests(Kind::Ordinary).pop().unwrap().holds_summary());
    rig.assert_secrets_stayed();
}

#[test]
#[ignore = "needs the real client"]
fn a_thread_of_a_profiles_provider_is_released_at_that_provider() {
    let rig = Rig::new(Personality::llama_cpp());
    // The main file has another server under the same id.
    rig.configure("", &codex::provider(&rig.vendor));
    rig.home.write(".codex/work.config.toml", CHOICE.to_owned() + &codex::provider(&rig.server));
    let thread = rig.outgrow(&["-p", "work"]);
    let resumed = rig.release_and_resume(&thread, &["-p", "work"]);
    assert!(resumed.holds_text_summary && resumed.usage.prompt() < 50_000);
    rig.assert_secrets_stayed();
}

#[test]
#[ignore = "needs the real client"]
fn a_thread_of_a_provider_from_the_command_line_is_released() {
    let rig = Rig::new(Personality::llama_cpp());
    let table =
        format!("model_providers.own={{name='Own',base_url='{}'}}", rig.server.openai_url());
    let options = ["-c", "model_provider=own", "-c", &table];
    let thread = rig.outgrow(&options);
    assert!(rig.release_and_resume(&thread, &options).holds_text_summary);
    // It asks for no login, so the user's OpenAI key must not go there.
    assert!(rig.server.records().iter().all(|it| it.header("authorization").is_none()));
}

#[test]
#[ignore = "needs the real client"]
fn a_thread_is_released_at_a_base_url_that_knows_no_compaction_trigger() {
    let rig = Rig::new(Personality::llama_cpp());
    rig.configure(&format!("openai_base_url = '{}'", rig.server.openai_url()), "");
    let thread = rig.outgrow(&[]);
    let resumed = rig.release_and_resume(&thread, &[]);
    assert!(resumed.holds_text_summary && resumed.usage.prompt() < 50_000);
    assert!(resumed.json()["input"].to_string().contains("\"work\""));
    assert_eq!(resumed.header("authorization"), Some(&*format!("Bearer {KEY}")));
    // The fork that wrote the summary is gone.
    let rollouts = rig.home.all_files_holding("\"session_meta\"");
    let mut others = rollouts.iter().filter(|it| it.extension().is_some_and(|it| it == "jsonl"));
    assert!(others.all(|it| it.to_string_lossy().contains(&thread)), "{rollouts:?}");
}

#[test]
#[ignore = "needs the real client"]
fn oss_reaches_its_server_with_the_requests_that_have_none_of_codexs_headers() {
    for provider in ["ollama", "lmstudio"] {
        let rig = Rig::new(Personality::lenient());
        // Only the hook tells the gateway of this window.
        rig.configure("model_context_window = 70000", "");
        let model = "gpt-6.2-sol";
        let answer = json!({ "version": "0.20.0", "data": [{ "id": model }], "models": [{ "name": model }] });
        let lists = ["/v1/models", "/api/tags", "/api/version"].into_iter();
        let routes = lists.fold(axum::Router::new(), |routes, path| {
            let answer = axum::Json(answer.clone());
            routes.route(path, get(async move || answer))
        });
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let address =
            runtime.block_on(testkit::net::serve(routes.fallback_service(rig.server.router())));

        rig.server.on("work", Script::new().bash_loop(12, 26_000).answer("worked"));
        let run = |args: &[&str]| {
            let mut codex = rig.home.codex(&[]);
            codex.env("CODEX_OSS_BASE_URL", format!("http://{address}/v1"));
            Exec::run(
                codex,
                &[&["--oss", "--local-provider", provider, "-m", model], args].concat(),
            )
        };
        let exec = run(&["work"]);
        assert_eq!(exec.answer(), "worked");
        assert!(rig.session(exec.thread()).swaps >= 1);
        assert_eq!(run(&["resume", "--last", "again"]).thread(), exec.thread());
        assert!(rig.vendor.records().iter().all(|it| it.path.starts_with("/backend-api/")));
    }
}

#[test]
#[ignore = "needs the real client"]
fn codexs_background_compaction_never_runs_beside_ours() {
    // Codex compacts in the background only at a provider that tries no WebSocket.
    let start = |extra: &str| {
        let rig = Rig::new(Personality::default());
        let table = format!(
            "[model_providers.corp]\nname = 'OpenAI'\nrequires_openai_auth = true\nbase_url = '{}'\n",
            rig.server.openai_url()
        );
        rig.configure(&format!("{CHOICE}model_context_window = 120000\n{extra}"), &table);
        rig.server.on("work", Script::new().bash_loop(16, 26_000).answer("worked"));
        rig
    };
    let in_background = "features.async_compaction = true";
    let after_turn = "model_post_turn_compact_threshold_percent = 60";
    for setting in [in_background, after_turn] {
        let plain = start(setting);
        plain.server.on("less", Script::new().bash_loop(12, 26_000).answer("worked"));
        Exec::run(plain.home.plain_codex(&[]), &["less"]).answer();
        let own = plain.server.records_where(|it| it.kind == Kind::ClientCompaction);
        assert!(!own.is_empty() && own[0].usage.prompt() < 108_000, "{setting}");
    }
    // With `--enable` it stays on under `run`, as it does after `enable`.
    for (setting, options, limit) in [
        (in_background, &[][..], 108_000),
        ("", &["--enable", "async_compaction"], 78_000),
        (after_turn, &[], 68_400),
    ] {
        let rig = start(setting);
        let exec = Exec::run(rig.home.codex(options), &["work"]);
        assert_eq!(exec.answer(), "worked");
        let session = rig.session(exec.thread());
        let threshold = session.threshold.unwrap();
        assert!((limit * 6 / 10..limit).contains(&threshold), "{session:?}");
        assert!(session.swaps >= 1 && session.pauses == 0, "{session:?}");
        assert!(rig.server.records_where(|it| it.kind == Kind::ClientCompaction).is_empty());
    }
}

//! A login token and a provider's key go through every feature of the real binary, and are then
//! found in no file, output or page.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use control::{API, EventKind};
use serde_json::{Value, json};
use sim::{
    Agent, AgentConfig, Aim, ApiError, Config, Credential, Fault, Kind, Profile, Script, Sim,
};
use testkit::{Home, PATIENCE, Ran, eventually};
use walkdir::WalkDir;

// Neither has the shape of a credential, so no masking by shape hides a leak.
const TOKEN: &str = "plantedlogintoken";
const KEY: &str = "plantedproviderkey";
/// The user types this, so the search must find it.
const CANARY: &str = "plantedcanary";

#[tokio::test(flavor = "multi_thread")]
async fn under_a_base_url_with_the_key_in_the_keychain() {
    Trial::start("base-url", Profile::Chat, "--api=chat --model=other --key-stdin").run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn through_the_proxy_with_the_key_in_a_variable() {
    Trial::start("proxy", Profile::Anthropic, "--provider=anthropic --key-env=MY_KEY").run().await;
}

struct Trial {
    home: Home,
    plan: Sim,
    secondary: Sim,
    agent: Agent,
    /// Every command's output, page and error, each with where it came from.
    shown: Vec<(String, String)>,
}

impl Trial {
    fn start(mode: &str, profile: Profile, provider: &str) -> Self {
        let plan = Sim::start(Config::default()).unwrap();
        let secondary = Sim::start(Config { profile, ..Config::default() }).unwrap();
        let home = Home::new(&plan.url());
        home.set(&[
            ("intercept", mode),
            ("compaction.threshold", "30k"),
            ("events.command", "cat >> ~/events"),
            ("handoff.min_prompts", "1"),
            ("idle.notify", "true"),
        ]);
        home.install("claude", CLIENT);
        for name in ["notify-send", "osascript"] {
            home.install(name, r#"echo "$@" >> ~/notifications"#);
        }
        ["systemctl", "launchctl"].iter().for_each(|name| home.install(name, "exit 1"));
        home.write(".gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n");
        Ran::of(home.program("git").args(["init", "-q"]), "").ok();
        let agent = Agent::new(home.url(), subscriber());
        let mut trial = Self { home, plan, secondary, agent, shown: Vec::new() };

        let url = trial.secondary.url();
        trial.command(&format!("overflow setup --url={url}/v1 {provider}"), KEY).ok();
        trial.command("handoff init", "").ok();
        let given = trial.command("run", "").ok();
        if let [proxy, bundle] = given.split_whitespace().collect::<Vec<_>>()[..] {
            let roots = reqwest::Certificate::from_pem_bundle(&fs::read(bundle).unwrap()).unwrap();
            let http = reqwest::Client::builder().tls_certs_only(roots);
            let http = http.proxy(reqwest::Proxy::all(proxy).unwrap()).build().unwrap();
            trial.agent = Agent::with_client(http, "https://api.anthropic.com", subscriber());
        }
        assert_eq!(trial.agent.base_url.starts_with("https"), mode == "proxy");
        trial
    }

    async fn run(mut self) {
        self.hook("SessionStart");
        self.summarise().await;
        self.assert_hidden();
        self.rest().await;
        self.overflow().await;
        self.be_refused().await;
        self.assert_hidden();
        self.browse().await;
        self.hand_off();
        self.use_every_command();
        self.browse().await;
        self.assert_hidden();
        self.assert_in_use();
        self.assert_search_finds();
        for command in ["stop", "enable", "doctor", "disable", "forget --all", "uninstall"] {
            self.command(command, "");
            self.assert_hidden();
        }
        assert_eq!(self.holders(KEY), [""; 0]);
    }

    async fn summarise(&mut self) {
        self.plan.on(CANARY, Script::new().bash_loop(16, 10_000).answer("done"));
        self.say(CANARY).await;
        self.until("a swap", |it| it.plan.records().iter().any(|it| it.holds_summary())).await;
    }

    /// Some upstreams quote the credential that they refuse.
    async fn be_refused(&mut self) {
        for status in [400, 500, 401] {
            self.fail_summary(&self.plan, echo(status, TOKEN));
            self.say("go on").await;
        }
    }

    async fn rest(&mut self) {
        self.plan.on("more", Script::new().bash_loop(2, 20_000).answer("done"));
        self.home.set(&[("compaction.threshold", "400k")]);
        self.say("more").await;
        let idle = [("idle.floor", "1k"), ("idle.keep_warm", "1"), ("idle.cache_lifetime", "4s")];
        self.home.set(&idle);
        eventually("a held summary", || self.count(|it| matches!(it, EventKind::Held { .. })) > 0);
        self.home.set(&[("idle.mode", "off")]);
    }

    async fn overflow(&mut self) {
        let limit = Fault::PlanLimit { claim: "five_hour", resets_in: Duration::from_secs(1) };
        self.plan.inject(Aim::Ordinary, limit);
        self.say("past the limit").await;
        assert!(self.secondary.records().iter().any(|it| it.mentions("past the limit")));
        let is_back = |it: &Self| it.plan.records().pop().unwrap().status == 200;
        self.until("the return to the plan", is_back).await;

        self.command("overflow on", "").ok();
        self.say("over there").await;
        self.fail_summary(&self.secondary, echo(500, KEY));
        for status in [400, 402, 404, 429, 500, 401] {
            self.secondary.inject_times(Aim::Any, echo(status, KEY), usize::MAX);
            let mut other = self.agent.fork();
            other.prompt("refused");
            other.step().await;
            let error = other.errors.pop().unwrap().message;
            assert!(error.contains("you sent [key]"), "{error}");
            self.shown.push(("an error".into(), error));
            self.command("overflow test", "").failed();
            self.command("overflow status", "").ok();
            self.secondary.clear_faults();
        }
        self.command("overflow auto", "").ok();
        self.say("back again").await;
    }

    /// The writer first fails with the token in its complaint, and then puts it in the handoff.
    fn hand_off(&mut self) {
        self.hook("SessionEnd");
        eventually("the writer's failure", || {
            self.command("handoff status", "").ok().contains("refused [masked]")
        });
        self.assert_hidden();
        self.command("handoff write", "").ok();
        let history = Ran::of(self.home.program("git").args(["log", "-p"]), "").ok();
        assert!(history.contains("Signed in with [masked]"), "{history}");
        self.shown.push(("git log".into(), history));
    }

    fn use_every_command(&mut self) {
        let session = self.agent.session().to_owned();
        for command in [
            "status",
            "status --json",
            "stats",
            "stats --json",
            "config get",
            "overflow status --json",
            "handoff show",
            "handoff status --json",
            "dashboard --no-open",
            "enable --dry-run",
            &format!("summary {session}"),
            &format!("recall {CANARY}"),
            "recall --id=1",
        ] {
            self.command(command, "").ok();
        }
        self.command("statusline", &json!({ "session_id": session }).to_string()).ok();
        assert!(self.command("doctor", "").stdout.contains("answers"));
    }

    /// Every route that the gateway's source declares, and every file of the page.
    async fn browse(&mut self) {
        let source = Path::new(env!("CARGO_MANIFEST_DIR"));
        let page = source.join("crates/dashboard/page");
        let assets = WalkDir::new(&page).into_iter().flatten().filter_map(|file| {
            let path = file.path().strip_prefix(&page).ok()?.to_str()?;
            let is_served = [".html", ".js", ".css", ".svg"].iter().any(|it| path.ends_with(it));
            is_served.then(|| format!("/pauseless/page/{path}"))
        });
        let code = WalkDir::new(source.join("crates/gateway/src")).into_iter().flatten();
        let code: String = code.flat_map(|file| fs::read_to_string(file.path())).collect();
        let routes = code.split(".route(\"").skip(1).flat_map(|rest| rest.split('"').next());
        let routes = routes.filter(|it| !["/stop", "/forget"].contains(it));
        let routes = routes.map(|it| if it == "/" { it.into() } else { format!("{API}{it}") });

        let session = self.agent.session().to_owned();
        let detail: Value = self.home.client().get(&format!("/history/{session}")).unwrap();
        let serial = detail["summaries"][0]["serial"].to_string();
        let body = json!({
            "session": session, "order": "summary", "mode": "auto", "lookup": { "query": CANARY },
        });
        let token = fs::read_to_string(self.home.paths.token()).unwrap();
        let http = testkit::net::http();
        for path in routes.chain(assets) {
            let filled = path.replace("{session}", &session).replace("{serial}", &serial);
            let url = format!("{}{}?query={CANARY}", self.home.url(), filled.replace("{id}", "1"));
            let mut response = http.get(&url).bearer_auth(&token).send().await.unwrap();
            match response.status().as_u16() {
                405 => {
                    response = http.post(url).bearer_auth(&token).json(&body).send().await.unwrap()
                }
                status => assert_eq!(status, 200, "{path}"),
            }
            let headers = format!("{:?}", response.headers());
            self.shown.push((path, headers + &response.text().await.unwrap()));
        }
    }

    #[track_caller]
    fn assert_hidden(&self) {
        assert_eq!(self.holders(TOKEN), [""; 0]);
        // In tests this folder stands for the keychain.
        let mut holders = self.holders(KEY);
        holders.retain(|it| !it.starts_with("pauseless/secrets/"));
        assert_eq!(holders, [""; 0]);
    }

    /// Each went to its own provider, and to no other.
    fn assert_in_use(&self) {
        for kind in [Kind::Ordinary, Kind::SignedSummary, Kind::KeepWarm] {
            let requests = self.plan.records_where(|it| it.kind == kind && it.status == 200);
            let bearer = format!("Bearer {TOKEN}");
            assert!(
                requests.iter().any(|it| it.header("authorization") == Some(&bearer)),
                "{kind:?}"
            );
        }
        let [plan, secondary] =
            [&self.plan, &self.secondary].map(|it| format!("{:?}", it.records()));
        assert!(secondary.contains(KEY) && !secondary.contains(TOKEN) && !plan.contains(KEY));
    }

    fn assert_search_finds(&self) {
        let session = &self.agent.session()[..8];
        for (text, place) in [
            (CANARY, "pauseless/archive.db"),
            (CANARY, "pauseless/pauseless.db-wal"),
            (CANARY, "recall"),
            (CANARY, "/pauseless/api/archive"),
            (session, "pauseless/ledger.db"),
            (session, "pauseless/handoffs.db"),
            (session, "pauseless/gateway.log"),
            (session, "events"),
            ("summary of", "notifications"),
            ("<title>", "/pauseless/page/"),
        ] {
            let holders = self.holders(text);
            assert!(holders.iter().any(|it| it.starts_with(place)), "{place}: {holders:?}");
        }
    }

    /// The files under `HOME`, and the outputs and pages, that hold `text`.
    fn holders(&self, text: &str) -> Vec<String> {
        let files = self.home.all_files_holding(text).into_iter();
        let files = files.map(|it| it.strip_prefix(&self.home.root).unwrap().display().to_string());
        let shown = self.shown.iter().filter(|(_, shown)| shown.contains(text));
        files.chain(shown.map(|(source, _)| source.clone())).collect()
    }

    /// In a shell that has both secrets, and no way to this computer's power or Wi-Fi.
    fn command(&mut self, line: &str, input: &str) -> Ran {
        let mut command = self.home.command(&line.split(' ').collect::<Vec<_>>());
        let ran = Ran::of(command.envs(SHELL).env(host::stand_in::SYSTEM, "linux"), input);
        self.shown.push((line.into(), format!("{ran:?}")));
        ran
    }

    fn hook(&mut self, event: &str) {
        let transcript = self.home.write("transcript.jsonl", "");
        let extra = json!({ "source": "startup", "prompt": "go", "transcript_path": transcript });
        let output = self.home.hook_with(event, self.agent.session(), extra, &SHELL);
        self.shown.push((event.into(), output.to_string()));
    }

    async fn say(&mut self, prompt: &str) {
        self.hook("UserPromptSubmit");
        self.agent.run(prompt).await;
        assert_eq!(self.agent.errors, []);
        self.hook("Stop");
    }

    /// Keeps the session going.
    async fn until(&mut self, what: &str, has_come: impl Fn(&Self) -> bool) {
        let start = Instant::now();
        while !has_come(self) {
            assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
            tokio::time::sleep(Duration::from_millis(300)).await;
            self.say("go on").await;
        }
    }

    fn fail_summary(&self, provider: &Sim, fault: Fault) {
        let failures = || self.count(|it| matches!(it, EventKind::Failed { .. }));
        let before = failures();
        provider.inject_times(Aim::Any, fault, usize::MAX);
        self.home.run(&["compact", "--focus=anything", self.agent.session()]).ok();
        eventually("the summary's failure", || failures() > before);
        provider.clear_faults();
    }

    fn count(&self, wanted: impl Fn(&EventKind) -> bool) -> usize {
        self.home.status().events.iter().filter(|event| wanted(&event.kind)).count()
    }
}

fn subscriber() -> AgentConfig {
    AgentConfig { credential: Credential::Subscription(TOKEN.into()), ..AgentConfig::default() }
}

fn echo(status: u16, secret: &str) -> Fault {
    Fault::Error(ApiError::new(status, format!("you sent {secret}")))
}

const SHELL: [(&str, &str); 2] = [("CLAUDE_CODE_OAUTH_TOKEN", TOKEN), ("MY_KEY", KEY)];

/// Under `run` it prints the way to the proxy. As a handoff's writer it gives its token away.
const CLIENT: &str = r#"
case "$1" in --resume) ;; *) echo "$https_proxy $NODE_EXTRA_CA_CERTS"; exit ;; esac
echo "$@" >> ~/writer-arguments
if mkdir ~/tried; then echo "refused $CLAUDE_CODE_OAUTH_TOKEN" >&2; exit 1; fi
printf '{"is_error":false,"result":"Task: Work\\nSigned in with %s"}' "$CLAUDE_CODE_OAUTH_TOKEN"
"#;

//! The real Codex, with an empty environment and a made-up login.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use sim::{Record, Sim};

use crate::{Home, Ran};

pub const KEY: &str = "sk-proj-made-up-key";
pub const ACCOUNT: &str = "acct-made-up";

/// The key, the header's value and the query's value of [`provider`].
pub const PROVIDER_SECRETS: [&str; 3] = ["made-up-corp-key", "made-up-team-id", "made-up-query-id"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Login {
    ApiKey,
    ChatGpt,
}

/// One finished `codex exec`.
#[derive(Debug)]
pub struct Exec {
    /// What it printed with `--json`.
    pub events: Vec<Value>,
    pub ran: Ran,
}

impl Home {
    /// Puts the real Codex on this home's PATH, with no settings and no login.
    pub fn install_codex_program(&self) {
        let program =
            std::env::var_os("PAUSELESS_TEST_CODEX").expect("run this through scripts/e2e");
        for folder in ["bin", "tmp"] {
            std::fs::create_dir_all(self.root.join(folder)).unwrap();
        }
        std::os::unix::fs::symlink(program, self.root.join("bin/codex")).unwrap();
    }

    /// The same, logged in and trusting the project. What it asks about accounts and plugins goes
    /// to `sim`. It is given no `openai_base_url`.
    pub fn install_codex(&self, login: Login, sim: &Sim) {
        self.install_codex_program();
        self.write(".codex/auth.json", login.auth().to_string());
        let (url, project) = (sim.url(), json!(self.project));
        let config = format!(
            "chatgpt_base_url = \"{url}/backend-api\"\n\
             check_for_update_on_startup = false\n\
             sandbox_mode = \"danger-full-access\"\n\
             approval_policy = \"never\"\n\n\
             [analytics]\nenabled = false\n\n\
             [projects.{project}]\ntrust_level = \"trusted\"\n"
        );
        self.write(".codex/config.toml", config);
    }

    /// `pauseless run --agent codex`.
    pub fn codex(&self, args: &[&str]) -> Command {
        self.as_codex(self.command(&["run", "--agent", "codex"]), args)
    }

    /// The same without pauseless. The TUI needs `--no-daemon` or a `-c`, or it leaves a daemon.
    pub fn plain_codex(&self, args: &[&str]) -> Command {
        self.as_codex(self.program(self.root.join("bin/codex")), args)
    }

    /// Plain Codex with this `openai_base_url`.
    pub fn codex_at(&self, base_url: &str, args: &[&str]) -> Command {
        let setting = format!("openai_base_url={}", json!(base_url));
        self.plain_codex(&[&["-c", &setting], args].concat())
    }

    /// Codex sets up none of its helpers in a home that lies under the temporary folder.
    fn as_codex(&self, mut command: Command, args: &[&str]) -> Command {
        command
            .args(args)
            .env("TMPDIR", self.root.join("tmp"))
            .env("CORP_KEY", PROVIDER_SECRETS[0]);
        command
    }
}

impl Login {
    pub const BOTH: [Self; 2] = [Self::ApiKey, Self::ChatGpt];

    /// The contents of `auth.json`.
    pub fn auth(self) -> Value {
        if self == Self::ApiKey {
            return json!({"auth_mode": "apikey", "OPENAI_API_KEY": KEY});
        }
        json!({
            "auth_mode": "chatgpt",
            "last_refresh": jiff::Timestamp::now(),
            "tokens": {
                "id_token": token(),
                "access_token": token(),
                "refresh_token": "made-up-refresh-token",
                "account_id": ACCOUNT,
            },
        })
    }
}

/// The table of a custom provider `corp` at `sim`, with a key, a header and a query of its own.
pub fn provider(sim: &Sim) -> String {
    let ([_, team, query], url) = (PROVIDER_SECRETS, sim.openai_url());
    format!(
        "[model_providers.corp]\nname = 'Corp'\nbase_url = '{url}'  # ours\nenv_key = 'CORP_KEY'\n\
         http_headers = {{ x-team = '{team}' }}\nquery_params = {{ tenant = '{query}' }}\n"
    )
}

#[track_caller]
pub fn assert_signed_for_provider(record: &Record) {
    let [key, team, query] = PROVIDER_SECRETS;
    let sent = (record.header("authorization"), record.header("x-team"));
    assert_eq!(sent, (Some(&*format!("Bearer {key}")), Some(team)), "{}", record.path);
    assert!(record.path.ends_with(&format!("?tenant={query}")), "{}", record.path);
}

/// The ChatGPT login's token: a JWT that nobody has signed.
pub fn token() -> String {
    let claims = json!({
        "email": "someone@example.com",
        "exp": 4_102_444_800_u64,
        "https://api.openai.com/auth": {
            "chatgpt_account_id": ACCOUNT,
            "chatgpt_plan_type": "pro",
            "chatgpt_user_id": "user-made-up",
        },
    });
    let part = |value: Value| URL_SAFE_NO_PAD.encode(value.to_string());
    format!("{}.{}.unsigned", part(json!({"alg": "none"})), part(claims))
}

impl Exec {
    /// Runs `codex exec` to its end. `args` are a prompt, or `resume ID PROMPT` and the like.
    pub fn run(mut codex: Command, args: &[&str]) -> Self {
        let ran = Ran::of(codex.args(["exec", "--json", "--skip-git-repo-check"]).args(args), "");
        Self { events: ran.stdout.lines().flat_map(serde_json::from_str).collect(), ran }
    }

    /// The last message of the turn, which must not have failed.
    #[track_caller]
    pub fn answer(&self) -> &str {
        assert_eq!(self.ran.code, Some(0), "{:#?}", self.ran);
        let mut items = self.events.iter().map(|event| &event["item"]);
        let last = items.rfind(|item| item["type"] == "agent_message");
        last.and_then(|item| item["text"].as_str()).unwrap_or_default()
    }

    pub fn thread(&self) -> &str {
        self.events.iter().find_map(|event| event["thread_id"].as_str()).unwrap()
    }

    /// What it said of errors, reconnects among them.
    pub fn errors(&self) -> Vec<&str> {
        let errors = self.events.iter().filter(|event| event["type"] == "error");
        errors.filter_map(|event| event["message"].as_str()).collect()
    }
}

//! Starting llama-server and LiteLLM.

use std::fs::File;
use std::net::SocketAddr;
use std::process::{Child, Command};

use serde_json::json;
use testkit::{Home, eventually, free_address};
use tokio::runtime::Runtime;

/// The name under which both serve the scripted model.
pub const MODEL: &str = "local";
pub const LITELLM_KEY: &str = "sk-made-up-litellm-key";

pub struct Server {
    pub address: SocketAddr,
    child: Child,
    /// It has the server's output, in `log`.
    home: Home,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Slots {
    One,
    /// Four, which share one context.
    Default,
}

impl Server {
    /// `template` names the chat template of a real model.
    pub fn llama(template: &str, window: u64, slots: Slots) -> Self {
        let (home, address) = (Home::new(NOWHERE), free_address());
        let mut command = home.program(installed("LLAMA_SERVER"));
        command.args(["--model", &installed("SCRIPTED_MODEL"), "--alias", MODEL]);
        let template = format!("{}/{template}.jinja", installed("TEMPLATES"));
        command.args(["--chat-template-file", &template, "--ctx-size", &window.to_string()]);
        command.args(["--threads", "1", "--flash-attn", "on", "--reasoning", "off", "--temp", "0"]);
        if slots == Slots::One {
            command.args(["--parallel", "1"]);
        }
        command.env("OMP_NUM_THREADS", "1").env("MKL_NUM_THREADS", "1");
        Self::start(command, home, address, "/health")
    }

    /// It translates both APIs to Chat Completions for `llama`.
    pub fn litellm(llama: &Self) -> Self {
        let (home, address) = (Home::new(NOWHERE), free_address());
        let route = json!({
            "model": format!("hosted_vllm/{MODEL}"),
            "api_base": format!("http://{}/v1", llama.address),
        });
        let settings = json!({
            "model_list": [{ "model_name": MODEL, "litellm_params": route }],
            "general_settings": { "master_key": LITELLM_KEY },
            "litellm_settings": { "drop_params": true, "telemetry": false },
        });
        let mut command = home.program(installed("LITELLM"));
        command.arg("--config").arg(home.write("litellm.yaml", settings.to_string()));
        // Without these it tries to download its tables at the start.
        command.env("LITELLM_LOCAL_MODEL_COST_MAP", "True");
        command.env("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True");
        Self::start(command, home, address, "/health/liveliness")
    }

    fn start(mut command: Command, home: Home, address: SocketAddr, health: &str) -> Self {
        let log = File::create(home.root.join("log")).unwrap();
        command.args(["--host", "127.0.0.1", "--port", &address.port().to_string()]);
        let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let (mut server, runtime) = (Self { address, child, home }, Runtime::new().unwrap());
        eventually("the server", || {
            assert_eq!(server.child.try_wait().unwrap(), None, "the server exited");
            let ask = testkit::net::http().get(format!("http://{address}{health}"));
            runtime.block_on(async { ask.send().await }).is_ok_and(|it| it.status().is_success())
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.home.read("log");
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- the server's log\n{}",
                lines[lines.len().saturating_sub(20)..].join("\n")
            );
        }
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// An upstream that nothing may be sent to.
pub const NOWHERE: &str = "http://127.0.0.1:1";

fn installed(name: &str) -> String {
    std::env::var(format!("PAUSELESS_TEST_{name}")).expect("run this through scripts/e2e")
}

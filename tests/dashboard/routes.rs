//! The dashboard's routes, and who may call them. `page` tests the page.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use sim::{AgentConfig, CodexConfig, Config, Script};
use testkit::{Home, World, eventually};

fn request(home: &Home, method: Method, path: &str) -> RequestBuilder {
    testkit::net::http().request(method, home.url() + path)
}

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

fn link(home: &Home) -> String {
    home.run(&["dashboard", "--no-open"]).ok()
}

/// The key that a browser gets for a link.
async fn redeem(home: &Home, link: &str) -> Option<String> {
    let code = link.trim().split_once("#code=").unwrap().1;
    let sent = request(home, Method::POST, "/pauseless/sign-in").json(&json!({ "code": code }));
    let response = sent.send().await.unwrap();
    assert_eq!(response.headers().get("set-cookie"), None);
    Some(response.json::<Value>().await.unwrap()["key"].as_str()?.to_owned())
}

#[tokio::test]
async fn a_link_works_once_and_briefly_and_its_key_opens_only_the_page() {
    let mut world = World::start(Config::default(), &[]);
    let (first, second) = (link(&world.home), link(&world.home));
    let key = redeem(&world.home, &first).await.unwrap();
    assert_eq!(redeem(&world.home, &first).await, None);
    world.sim.clock().advance(Duration::from_mins(6));
    assert_eq!(redeem(&world.home, &second).await, None);

    let call = |home: &Home, method, path: &str, key: &str| {
        status(request(home, method, &format!("/pauseless/api{path}")).bearer_auth(key))
    };
    for path in ["/about", "/overview", "/usage", "/history", "/settings", "/archive?query=word"] {
        assert_eq!(call(&world.home, Method::GET, path, &key).await, 200, "{path}");
        assert_eq!(call(&world.home, Method::GET, path, "guess").await, 401, "{path}");
    }
    for path in ["/stop", "/hook", "/sign-in-link"] {
        assert_eq!(call(&world.home, Method::POST, path, &key).await, 401, "{path}");
    }
    assert_eq!(call(&world.home, Method::POST, "/sign-out", &key).await, 200);
    assert_eq!(call(&world.home, Method::GET, "/about", &key).await, 401);

    let key = redeem(&world.home, &link(&world.home)).await.unwrap();
    assert_eq!(world.home.files_holding(&key).len(), 0);
    world.restart();
    assert_eq!(call(&world.home, Method::GET, "/about", &key).await, 401);
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "the system's opener cannot be replaced on macOS")]
fn the_command_starts_the_gateway_and_keeps_the_link_out_of_the_browsers_arguments() {
    let home = Home::new("http://127.0.0.1:9");
    home.install("xdg-open", "echo \"$@\" >\"$HOME/arguments\"");
    assert!(home.run(&["dashboard"]).ok().starts_with(&format!("{}/#code=", home.url())));
    let file = home.paths.sign_in_page();
    eventually("the browser", || {
        let arguments = std::fs::read_to_string(home.root.join("arguments")).unwrap_or_default();
        arguments.trim() == file.to_str().unwrap()
    });
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "the system's opener cannot be replaced on macOS")]
fn with_no_browser_the_command_says_so_in_plain_words() {
    let home = Home::new("http://127.0.0.1:9");
    home.install("xdg-open", "exit 3");
    let opener = home.program("sh").args(["-c", "command -v xdg-open"]).output().unwrap().stdout;
    let folder = String::from_utf8(opener).unwrap().replace("/xdg-open\n", "");
    let ran = testkit::Ran::of(home.command(&["dashboard"]).env("PATH", folder), "");
    let said = "No browser could be started, so open the link yourself.\n";
    assert!(ran.stderr.starts_with(said), "{}", ran.stderr);
    assert!(ran.ok().contains("/#code="));
}

#[tokio::test]
async fn a_short_storage_time_is_not_overrun_by_an_hour() {
    let settings = [("compaction.threshold", "30k"), ("storage.keep", "10min")];
    let world = World::start(Config::default(), &settings);
    world.sim.on("build", Script::new().bash_loop(16, 10_000).answer("ok"));
    let mut agent = world.agent(AgentConfig::default());
    world.run(&mut agent, "build the quokka").await;
    world.home.hook("SessionEnd", agent.session(), json!({ "reason": "other" }));
    let hits = || world.home.client().get::<Value>("/archive?query=quokka").unwrap()["hits"].take();
    world.wait(Duration::from_mins(8)).await;
    assert_ne!(hits(), json!([]));
    world.wait(Duration::from_mins(4)).await;
    eventually("the text to go", || hits() == json!([]));
}

#[tokio::test]
async fn the_page_is_guarded_and_a_browser_never_reaches_the_upstream() {
    let world = World::start(Config::default(), &[]);
    let get = |path| request(&world.home, Method::GET, path);
    let page = get("/").send().await.unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    assert_eq!(status(get("/pauseless/page/main.js")).await, 200);
    assert_eq!(status(get("/pauseless/page/missing.js")).await, 404);

    let key = redeem(&world.home, &link(&world.home)).await.unwrap();
    for (name, value) in [("host", "rebound.example"), ("origin", "http://127.0.0.1:1")] {
        let call = get("/pauseless/api/history").bearer_auth(&key).header(name, value);
        assert_eq!(status(call).await, 403);
    }
    assert_eq!(status(get("/api/hello").header("sec-fetch-dest", "document")).await, 404);
    assert_eq!(world.sim.records().len(), 0);
    assert_eq!(status(get("/api/hello")).await, 200);
}

#[test]
fn settings_that_hold_secrets_or_run_programs_stay_out_of_reach() {
    let world = World::start(
        Config::default(),
        &[("upstream.proxy", "http://me:hunter2@127.0.0.1:9"), ("events.command", "echo hunter2")],
    );
    let client = world.home.client();
    for path in ["/settings", "/about", "/overview", "/status"] {
        assert!(!client.get::<Value>(path).unwrap().to_string().contains("hunter2"), "{path}");
    }
    let before = std::fs::read(&world.home.paths.settings).unwrap();
    let smuggled = "true\n[events]\ncommand = \"id\"";
    for (name, value) in [
        ("events.command", "id"),
        ("EVENTS.command", "id"),
        ("events", "{ command = \"id\" }"),
        ("upstream.url", "http://127.0.0.1:9"),
        ("overflow.url", "http://127.0.0.1:9"),
        ("awake.enabled", "true"),
        ("compaction.enabled", smuggled),
    ] {
        let change = json!({ "name": name, "value": value });
        assert!(client.post::<Value>("/settings", &change).is_err(), "{name}");
    }
    assert_eq!(std::fs::read(&world.home.paths.settings).unwrap(), before);
}

#[tokio::test]
async fn the_figures_are_those_of_stats_and_the_contexts_parts_add_up() {
    let world = World::start(Config::default(), &[("compaction.threshold", "30k")]);
    world.sim.on("build", Script::new().bash_loop(16, 10_000).bash_loop(1, 16_000).answer("ok"));
    let mut agent = world.agent(AgentConfig::default());
    world.run(&mut agent, "build it").await;
    assert_eq!(world.swaps(), 1);

    let get = |path: &str| world.home.client().get::<Value>(path).unwrap();
    let overview = get("/overview");
    let stats: Value = serde_json::from_str(&world.home.run(&["stats", "--json"]).ok()).unwrap();
    for table in ["total", "by_day", "by_repository", "by_model"] {
        assert_eq!(overview[table], stats[table], "{table}");
    }
    assert_eq!(get("/history?query=BUILD")["sessions"][0]["totals"], stats["total"]);
    let read: u64 = world.sim.records().iter().map(|it| it.usage.cache_read).sum();
    assert_eq!(overview["total"]["cache_read_tokens"], read);

    let context = get(&format!("/history/{}/context", agent.session()));
    let tokens = |part: &str| context[part].as_u64().unwrap();
    let parts =
        ["system", "tools", "instructions", "summary", "carried", "prompts", "replies", "results"];
    assert!(
        parts.iter().all(|part| ["prompts", "instructions"].contains(part) || tokens(part) > 0),
        "{context:#}"
    );
    assert_eq!(tokens("tokens"), world.last().usage.prompt());
    assert!(parts.map(tokens).iter().sum::<u64>().abs_diff(tokens("tokens")) < 100, "{context:#}");
    let largest = &context["largest_results"][0];
    assert!(largest["subject"].as_str().unwrap().ends_with("16000"), "{largest}");
    assert!(largest["tokens"].as_u64().unwrap().abs_diff(4_000) < 400, "{largest}");
}

#[tokio::test]
async fn a_codex_context_adds_up_and_recall_pairs_its_parallel_calls() {
    let world = World::start(Config::default(), &[("compaction.threshold", "30k")]);
    let echo = |word| ("Bash", json!({ "command": format!("echo {word}") }));
    let calls = ["wombat", "numbat", "quokka", "bilby"].map(echo);
    world.sim.on("build", Script::new().parallel(calls).bash_loop(16, 10_000).answer("ok"));
    let mut codex = world.codex(CodexConfig::default());
    world.run(&mut codex, "build it").await;
    assert_eq!(world.swaps(), 1);

    let gateway = world.home.client();
    let context: Value = gateway.get(&format!("/history/{}/context", codex.session())).unwrap();
    let tokens = |part: &str| context[part].as_u64().unwrap();
    let parts =
        ["system", "tools", "instructions", "summary", "carried", "prompts", "replies", "results"];
    assert!(parts.map(tokens).iter().sum::<u64>().abs_diff(tokens("tokens")) < 100, "{context:#}");
    assert!(tokens("system").abs_diff(1_500) < 500 && tokens("tools") > 0, "{context:#}");
    let largest = &context["largest_results"][0];
    assert!(largest["subject"].as_str().unwrap().starts_with("seq -f"), "{largest}");

    let lookup = json!({ "session": codex.session(), "lookup": { "query": "numbat" } });
    let found = gateway.post::<control::Answer>("/recall", &lookup).unwrap().text;
    assert!(found.contains("exec echo numbat"), "{found}");
    assert!(found.contains("Script completed") && !found.contains("quokka"), "{found}");
}

//! `pauseless run --agent codex`, with a stand-in for `codex` that says what it was given.

use config::{Upstream, routes};
use serde_json::{Value, json};
use testkit::{Home, Ran};

const REPORT: &str = r#"printf '%s\n' "$0" "$@" > "$HOME/args"; env > "$HOME/env""#;
const OWN: &str = "http://127.0.0.1:2/own";
const ASIDE: &str = "This session runs without pauseless.";

fn home() -> Home {
    let home = Home::new("http://127.0.0.1:1");
    home.install("codex", REPORT);
    home.install("claude", REPORT);
    home
}

fn run(home: &Home, args: &[&str]) -> Ran {
    home.run(&[&["run", "--agent", "codex"], args].concat())
}

/// What the last start was given for a key with `-c`. It was given no more than once.
fn setting(home: &Home, key: &str) -> Value {
    let args = home.read("args");
    let given: Vec<_> = args.lines().filter(|arg| arg.contains(&format!("{key}="))).collect();
    assert!(given.len() <= 1, "{args}");
    given
        .first()
        .map_or(Value::Null, |it| codex::app::toml::parse_value(it.split_once('=').unwrap().1))
}

/// `None` on the default route.
fn route(home: &Home) -> Option<Upstream> {
    let url = setting(home, "openai_base_url");
    let path = url.as_str().unwrap().strip_prefix(&home.url()).unwrap();
    assert!(path.ends_with("/v1"), "{url}");
    routes::split(path).map(|(id, _)| routes::load(&home.paths, id).unwrap())
}

#[test]
fn only_a_leading_option_with_an_agents_name_chooses_the_agent() {
    let home = home();
    for (typed, program, ending) in [
        (&["--agent", "codex", "exec", "two words"][..], "codex", "\nexec\ntwo words\n"),
        (&["--agent=Codex", "--", "-x"], "codex", "\n--\n-x\n"),
        (&["--agent", "claude", "--agent", "codex"], "claude", "\n--agent\ncodex\n"),
        (&["--agent", "reviewer"], "claude", "\n--agent\nreviewer\n"),
        (&["--", "--agent", "codex"], "claude", "\n--agent\ncodex\n"),
        (&["-p", "--agent=codex"], "claude", "\n-p\n--agent=codex\n"),
    ] {
        home.run(&[&["run"], typed].concat()).ok();
        let args = home.read("args");
        assert!(
            args.lines().next().unwrap().ends_with(program) && args.ends_with(ending),
            "{args}"
        );
    }
    assert!(!home.root.join(".codex").exists());
}

#[test]
fn a_utility_gets_its_arguments_alone_and_starts_no_gateway() {
    let home = home();
    for args in [&["login", "status"][..], &["-c", "a=1", "mcp", "list"], &["exec", "--help"]] {
        assert_eq!(run(&home, args).stderr, "");
        assert_eq!(home.read("args").lines().skip(1).collect::<Vec<_>>(), args);
    }
    assert_eq!(home.gateway_pid(), None);
}

#[test]
fn the_users_base_url_becomes_the_route_and_one_of_ours_never_does() {
    let home = home();
    let urls = |args: &[&str]| {
        run(&home, args).ok();
        route(&home).map(|it| [it.openai_url, it.chatgpt_url].map(String::from))
    };
    let both = |url: &str| Some([url.to_owned(), url.to_owned()]);
    assert_eq!(urls(&[]), None);
    home.write(
        ".codex/config.toml",
        format!("\u{feff}# mine\r\n\r\nopenai_base_url = '{OWN}'\r\n"),
    );
    assert_eq!(urls(&[]), both(OWN));
    let routed = setting(&home, "openai_base_url");
    home.write(".codex/work.config.toml", format!("openai_base_url = '{OWN}/work'"));
    assert_eq!(urls(&["exec", "-p", "work"]), both(&format!("{OWN}/work")));
    let given = format!("--config=openai_base_url={OWN}/given");
    assert_eq!(urls(&["-pwork", "resume", &given]), both(&format!("{OWN}/given")));

    // What `enable` writes. Codex takes no base URL from a project, and nor do we.
    let trust = format!("[projects.{}]\ntrust_level = 'trusted'", json!(home.project));
    home.write("project/.codex/config.toml", format!("openai_base_url = '{OWN}/project'"));
    home.write(".codex/config.toml", format!("openai_base_url = {routed}\n{trust}"));
    assert_eq!(urls(&[]), both(OWN));
    run(&home, &["--oss"]).ok();
    assert_eq!(setting(&home, "openai_base_url"), OWN);
    home.write(".codex/config.toml", format!("openai_base_url = '{}/v1'\n{trust}", home.url()));
    assert_eq!(urls(&[]), None);
    run(&home, &["--oss"]).ok();
    assert_eq!(setting(&home, "openai_base_url"), "");
}

#[test]
fn the_users_proxy_and_certificates_go_to_the_route() {
    let home = home();
    let mut command = home.command(&["run", "--agent", "codex"]);
    command.env("ALL_PROXY", "http://127.0.0.1:3").env("no_proxy", "inside.example");
    Ran::of(command.env("SSL_CERT_FILE", "all.pem").env("CODEX_CA_CERTIFICATE", "ca.pem"), "").ok();
    let Upstream { proxy, no_proxy, extra_ca, .. } = route(&home).unwrap();
    assert_eq!(
        (proxy.unwrap(), no_proxy.unwrap()),
        ("http://127.0.0.1:3".into(), "inside.example".into())
    );
    assert_eq!(extra_ca, Some(home.project.join("ca.pem")));
    assert!(home.read("env").contains("NO_PROXY=inside.example,127.0.0.1\n"));

    // Codex's own file of variables wins over ours.
    home.write(".codex/.env", "# office\nexport HTTP_PROXY=\"http://127.0.0.1:4\"\n");
    run(&home, &[]).ok();
    assert_eq!(route(&home).unwrap().proxy.unwrap(), "http://127.0.0.1:4");
    home.write(".codex/.env", "HTTP_PROXY=http://127.0.0.1:4\nNO_PROXY=inside.example\n");
    assert!(run(&home, &[]).stderr.contains("add 127.0.0.1 to NO_PROXY in"));
}

#[test]
fn it_steps_aside_where_the_requests_go_elsewhere() {
    let home = home();
    home.write(".codex/local.config.toml", "model_provider = 'ollama'");
    for (args, reason) in [
        (&["--oss"][..], "--oss"),
        (&["exec", "--cloud"], "Codex Cloud"),
        (&["--remote", "unix://"], "--remote"),
        (&["agents"], "background server"),
        (&["-c", "model_provider=azure"], "\"azure\""),
        (&["--profile", "local"], "\"ollama\""),
    ] {
        let said = run(&home, args).stderr;
        assert!(said.contains(reason) && said.contains(ASIDE), "{said}");
        assert_eq!(home.read("args").lines().skip(1).collect::<Vec<_>>(), args);
    }
    assert!(!run(&home, &["-p", "local", "-c", "model_provider=openai"]).stderr.contains(ASIDE));
}

#[test]
fn a_mistake_in_codexs_settings_is_named_without_its_line() {
    let home = home();
    home.write(".codex/config.toml", "model = 'a'\ntoken = hunter2\n");
    let said = run(&home, &[]).failed();
    assert!(
        said.contains("config.toml has a mistake in line 2") && !said.contains("hunter2"),
        "{said}"
    );
    home.write(".codex/config.toml", "openai_base_url = 'example'");
    assert!(run(&home, &[]).failed().contains("openai_base_url is not an http"));
}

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
    run(&home, &["--cloud"]).ok();
    assert_eq!(setting(&home, "openai_base_url"), OWN);
    home.write(".codex/config.toml", format!("openai_base_url = '{}/v1'\n{trust}", home.url()));
    assert_eq!(urls(&[]), None);
    run(&home, &["--cloud"]).ok();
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
    home.write(".codex/local.config.toml", "model_provider = 'gcp'");
    home.write(".codex/config.toml", "[model_providers.signed]\naws = { region = 'a' }");
    for (args, reason) in [
        (&["--oss"][..], "--local-provider ollama"),
        (&["exec", "--cloud"], "Codex Cloud"),
        (&["--remote", "unix://"], "--remote"),
        (&["agents"], "background server"),
        (&["-c", "model_provider=azure"], "\"azure\", which Codex's settings do not define"),
        (&["-c", "model_provider=signed"], "bound to its host"),
        (&["--profile", "local"], "\"gcp\""),
    ] {
        let said = run(&home, args).stderr;
        assert!(said.contains(reason) && said.contains(ASIDE), "{said}");
        assert_eq!(home.read("args").lines().skip(1).collect::<Vec<_>>(), args);
    }
    assert!(!run(&home, &["-p", "local", "-c", "model_provider=openai"]).stderr.contains(ASIDE));
}

/// The route that a base URL of ours names, and what follows its id.
fn route_of(home: &Home, url: &str) -> ([String; 3], String) {
    let (id, rest) = routes::split(url.strip_prefix(&home.url()).unwrap()).unwrap();
    let Upstream { url, openai_url, chatgpt_url, .. } = routes::load(&home.paths, id).unwrap();
    ([url, openai_url, chatgpt_url].map(String::from), rest.to_owned())
}

#[test]
fn a_custom_provider_gets_a_route_that_leads_nowhere_else_and_keeps_its_secrets() {
    let home = home();
    let tables = format!(
        "[model_providers.'a.b/c']\nbase_url = '{OWN}/v1/'\nexperimental_bearer_token = 'hunter2'\n\
         [model_providers.other]\nbase_url = 'http://me:hunter2@127.0.0.1:2/other'\n\
         [model_providers.broken]\nbase_url = 'example'\n"
    );
    home.write(".codex/config.toml", format!("model_provider = 'a.b/c'\n{tables}"));
    let given = |args: &[&str], id: &str| {
        assert!(!run(&home, args).stderr.contains(ASIDE));
        assert!(!home.read("args").contains("hunter2"));
        setting(&home, "model_providers")[id].take()
    };
    let route = |args: &[&str], id| route_of(&home, given(args, id)["base_url"].as_str().unwrap());
    let versioned = format!("{OWN}/v1/");
    assert_eq!(route(&[], "a.b/c"), ([OWN.into(), versioned.clone(), versioned], "/v1".into()));
    let (urls, rest) = route(&[], "other");
    assert!(urls.iter().all(|url| url.ends_with("/other")) && rest.is_empty(), "{urls:?}");
    assert_eq!(
        (given(&[], "broken"), setting(&home, "openai_base_url")),
        (Value::Null, Value::Null)
    );
    let said = run(&home, &["-c", "model_provider=broken"]).failed();
    assert!(said.contains("model_providers.broken.base_url is not an http"), "{said}");

    // A project's settings name no server, and the command line's are kept beside our URL.
    home.write(
        "project/.codex/config.toml",
        "model_providers.other.base_url = 'http://127.0.0.1:3'",
    );
    let trust = format!("[projects.{}]\ntrust_level = 'trusted'", json!(home.project));
    home.write(".codex/config.toml", format!("{tables}{trust}"));
    assert!(route(&[], "other").0[1].ends_with("/other"));
    let table = format!("model_providers.new={{name='New',base_url='{OWN}/new'}}");
    let args = ["exec", "-c", &table, "-c", "model_provider=new"];
    assert_eq!(given(&args, "new")["name"], "New");
    assert_eq!(route(&args, "new").0[1], format!("{OWN}/new"));
}

#[test]
fn a_local_provider_is_moved_by_its_variable() {
    let home = home();
    home.write(".codex/config.toml", "oss_provider = 'lmstudio'");
    for (args, variable, root) in [
        (&["--oss"][..], ("A", ""), "http://localhost:1234/"),
        (&["--oss", "--local-provider=ollama"], ("A", ""), "http://localhost:11434/"),
        (&["-c", "model_provider=ollama"], ("CODEX_OSS_PORT", "2"), "http://localhost:2/"),
        (&["--oss"], ("CODEX_OSS_BASE_URL", "http://127.0.0.1:2/v1"), "http://127.0.0.1:2/"),
    ] {
        let mut command = home.command(&[&["run", "--agent", "codex"], args].concat());
        Ran::of(command.env(variable.0, variable.1), "").ok();
        let variables = home.read("env");
        let url = variables.lines().find_map(|line| line.strip_prefix("CODEX_OSS_BASE_URL="));
        let urls = [root.into(), format!("{root}v1"), format!("{root}v1")];
        assert_eq!(route_of(&home, url.unwrap()), (urls, "/v1".into()));
    }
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

//! `proxy` mode on the wire.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use testkit::Ran;
use testkit::net::{Proxy, serve, serve_tls};

use crate::install::support::{
    API, Computer, NOWHERE, SETTINGS, api, assert_streams_survive, fetch, trusting,
};

/// One that takes its proxy and its certificates from the settings, as Claude Code does.
fn client(computer: &Computer) -> reqwest::Client {
    let bundle = fs::read_to_string(computer.variable("NODE_EXTRA_CA_CERTS")).unwrap();
    trusting(&bundle)
        .proxy(reqwest::Proxy::all(computer.variable("https_proxy")).unwrap())
        .build()
        .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_apis_host_is_decrypted_and_its_streams_survive() {
    let (upstream, upstream_ca) = serve_tls(api("upstream"), "localhost").await;
    let (other, other_ca) = serve_tls(api("other"), "localhost").await;
    let plain = serve(api("plain")).await;
    let computer = Computer::new(&format!("https://localhost:{}", upstream.port()));
    let theirs = computer.write("theirs.pem", upstream_ca + &other_ca);
    computer.write(SETTINGS, json!({ "env": { "NODE_EXTRA_CA_CERTS": theirs } }).to_string());
    computer.run(&["enable", "--mode=proxy"]).ok();
    let key = computer.paths.authority().metadata().unwrap();
    assert_eq!(key.permissions().mode() & 0o777, 0o600);

    let client = client(&computer);
    assert_eq!(fetch(&client, &format!("{API}/who")).await.unwrap(), "upstream");
    assert_eq!(fetch(&client, &format!("http://{plain}/who")).await.unwrap(), "plain");
    let other = format!("https://localhost:{}/who", other.port());
    assert_eq!(fetch(&client, &other).await.unwrap(), "other");
    // This one does not trust our authority, so the certificate that it sees is the host's own.
    let strict = trusting(&other_ca).proxy(reqwest::Proxy::all(computer.url()).unwrap());
    assert_eq!(fetch(&strict.build().unwrap(), &other).await.unwrap(), "other");

    let token = fs::read_to_string(computer.paths.token()).unwrap();
    let control = client.get(format!("{API}/pauseless/api/status")).bearer_auth(token);
    assert_eq!(control.send().await.unwrap().status(), 404);
    let elsewhere = client.get(format!("{API}/who")).header("host", "other.test");
    assert_eq!(elsewhere.send().await.unwrap().status(), 421);
    assert_streams_survive(&client, &computer).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_users_own_proxy_stays_in_the_path_and_their_shell_gets_it_back() {
    let (inside, ca) = serve_tls(api("inside"), "corp.test").await;
    let (direct, direct_ca) = serve_tls(api("direct"), "localhost").await;
    let proxy = Proxy::to(inside);
    let computer = Computer::new("https://corp.test");
    let url = format!("http://me:it's%20$ecret@{}", proxy.address);
    let bundle = computer.write("corp.pem", ca + &direct_ca);
    let mut enable = computer.command(&["enable", "--mode=proxy"]);
    enable.env("https_proxy", &url).env("NO_PROXY", ".anthropic.com,localhost");
    Ran::of(enable.env("NODE_EXTRA_CA_CERTS", &bundle), "").ok();
    assert!(!computer.variable("no_proxy").contains("anthropic"));

    let client = client(&computer);
    for url in [API, "https://corp.test"] {
        assert_eq!(fetch(&client, &format!("{url}/who")).await.unwrap(), "inside");
    }
    assert_eq!(
        fetch(&client, &format!("https://localhost:{}/who", direct.port())).await.unwrap(),
        "direct"
    );
    let heads = proxy.heads.lock().unwrap().clone();
    let is_theirs =
        |head: &String| head.starts_with("CONNECT corp.test:443") && head.contains("Basic bWU6");
    assert!(heads.len() == 2 && heads.iter().all(is_theirs), "{heads:?}");

    let (settings, file) = (computer.settings(), computer.root.join("env.sh"));
    let env = settings["env"].as_object().unwrap().iter();
    let mut env: Vec<_> = env.map(|(name, value)| (&**name, value.as_str().unwrap())).collect();
    env.push(("CLAUDE_ENV_FILE", file.to_str().unwrap()));
    computer.hook_with("SessionStart", "one", json!({}), &env);
    let shell = Ran::of(computer.program("sh").args(["-c", ". ../env.sh; env"]).envs(env), "").ok();
    let mut seen: Vec<_> = shell
        .lines()
        .filter(|it| it.to_lowercase().contains("_proxy=") || it.contains("_CERTS="))
        .collect();
    seen.sort();
    let certificates = format!("NODE_EXTRA_CA_CERTS={}", bundle.display());
    assert_eq!(
        seen,
        [&certificates, "NO_PROXY=.anthropic.com,localhost", &format!("https_proxy={url}")]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unknown_route_is_refused() {
    let computer = Computer::new(&format!("http://{}", serve(api("upstream")).await));
    computer.run(&["enable", "--mode=proxy"]).ok();
    let bundle = fs::read_to_string(computer.variable("NODE_EXTRA_CA_CERTS")).unwrap();
    for (login, works) in [("", true), ("route:0123456789abcdef01234567@", false), ("a:b@", false)]
    {
        let proxy = reqwest::Proxy::all(format!("http://{login}{}", computer.address)).unwrap();
        let client = trusting(&bundle).proxy(proxy).build().unwrap();
        assert_eq!(fetch(&client, &format!("{API}/who")).await.is_ok(), works, "{login}");
    }
}

#[test]
fn the_authoritys_key_can_vouch_for_no_other_name() {
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, UnixTime};

    let computer = Computer::new(NOWHERE);
    computer.run(&["enable", "--mode=proxy"]).ok();
    let pem = computer.read("pauseless/authority.key");
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let verifier =
        rustls::client::WebPkiServerVerifier::builder_with_provider(roots.into(), provider);
    let verifier = verifier.build().unwrap();
    let mut authority = rcgen::CertificateParams::default();
    authority.distinguished_name.push(rcgen::DnType::CommonName, "pauseless local authority");
    let issuer = rcgen::Issuer::new(authority, rcgen::KeyPair::from_pem(&pem).unwrap());
    for (name, is_valid) in
        [("api.anthropic.com", true), ("bank.test", false), ("127.0.0.1", false)]
    {
        let leaf = rcgen::CertificateParams::new([name.to_owned()]).unwrap();
        let leaf = leaf.signed_by(&rcgen::KeyPair::generate().unwrap(), &issuer).unwrap();
        let verdict = verifier.verify_server_cert(
            leaf.der(),
            &[],
            &name.try_into().unwrap(),
            &[],
            UnixTime::now(),
        );
        assert_eq!(verdict.is_ok(), is_valid, "{name}: {verdict:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn run_on_top_of_enable_adds_nothing_twice_and_keeps_the_shells_own_upstream() {
    let computer = Computer::new(&format!("http://{}", serve(api("usual")).await));
    let report = r#"echo "$@" > ../args; while [ $# -gt 0 ]; do [ "$1" = --settings ] && cat "$2"; shift; done"#;
    computer.install("claude", report);
    computer.run(&["enable", "--mode=proxy"]).ok();
    let mut run = computer.command(&["run"]);
    let given =
        |run: &mut _| serde_json::from_str::<serde_json::Value>(&Ran::of(run, "").ok()).unwrap();
    let same = given(&mut run);
    assert_eq!((&same["hooks"], &same["env"]["https_proxy"]), (&json!({}), &json!(computer.url())));
    assert!(same["env"].get("PAUSELESS_USER_IDLE_COMPACTION_OFF").is_none());
    assert!(!computer.read("args").contains("--plugin-dir"));

    let own = given(run.env("ANTHROPIC_BASE_URL", format!("http://{}", serve(api("own")).await)));
    assert_eq!(own["env"]["https_proxy"], "");
    let url = format!("{}/who", own["env"]["ANTHROPIC_BASE_URL"].as_str().unwrap());
    assert!(url.starts_with(&computer.url()));
    assert_eq!(fetch(&testkit::net::http(), &url).await.unwrap(), "own");
}

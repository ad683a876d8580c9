//! What ChatGPT's backend says in headers: the name of a limit, and its routing cookies.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, HeaderName};
use bytes::Bytes;
use control::overflow::Overflow;
use sim::{CodexAgent, CodexConfig};
use testkit::{Home, net};

/// An upstream that answers with the headers that each request dictates in `x-reply`.
struct Backend {
    home: Home,
    other_port: SocketAddr,
    cookies: Arc<Mutex<Vec<String>>>,
}

impl Backend {
    async fn start() -> Self {
        let cookies = Arc::<Mutex<Vec<String>>>::default();
        let seen = cookies.clone();
        let router = Router::new().fallback(async move |request: HeaderMap, _: Bytes| {
            let cookie = request.get("cookie").map_or("", |it| it.to_str().unwrap());
            let mut pairs: Vec<_> = cookie.split("; ").collect();
            pairs.sort_unstable();
            seen.lock().unwrap().push(pairs.join("; "));
            let mut reply = HeaderMap::new();
            for line in request.get_all("x-reply") {
                let (name, value) = line.to_str().unwrap().split_once(": ").unwrap();
                reply.append(HeaderName::try_from(name).unwrap(), value.parse().unwrap());
            }
            (reply, "{}")
        });
        let home = Home::new(&format!("http://{}", net::serve(router.clone()).await));
        home.serve();
        Self { home, other_port: net::serve(router).await, cookies }
    }

    /// Returns the cookies that the upstream got.
    async fn ask(&self, config: CodexConfig, reply: &[&str]) -> String {
        let mut agent = CodexAgent::new("", config);
        agent.prompt("hello");
        let mut request = net::http().post(format!("{}/v1/responses", self.home.url()));
        let own = agent.next_headers().into_iter().filter(|(name, _)| *name != "content-encoding");
        for (name, value) in own.chain(reply.iter().map(|line| ("x-reply", line.to_string()))) {
            request = request.header(name, value);
        }
        request.body(agent.next_body()).send().await.unwrap().error_for_status().unwrap();
        self.cookies.lock().unwrap().pop().unwrap()
    }
}

fn login(token: &str, account: &str) -> CodexConfig {
    let login = sim::CodexLogin::ChatGpt { token: token.into(), account: account.into() };
    CodexConfig { login, ..CodexConfig::default() }
}

#[tokio::test(flavor = "multi_thread")]
async fn routing_cookies_go_back_to_their_upstream_for_their_login_alone() {
    let backend = Backend::start().await;
    let first = || login("eyJ.first.token", "workspace");
    let set = [
        "set-cookie: __oailb=planted-pin; Path=/backend-api; Max-Age=3600; HttpOnly",
        "set-cookie: __cf_bm=bot; Path=/",
        "set-cookie: __cflb=elsewhere; Path=/other",
        "set-cookie: _cfuvid=foreign; Domain=example.com",
        "set-cookie: session=private; Path=/",
    ];
    assert_eq!(backend.ask(first(), &set).await, "");
    for other in [
        login("eyJ.second.token", "workspace"),
        login("eyJ.first.token", "personal"),
        CodexConfig::default(),
    ] {
        assert_eq!(backend.ask(other, &[]).await, "");
    }
    let expire = ["set-cookie: __cf_bm=; Path=/; Max-Age=0"];
    assert_eq!(backend.ask(first(), &expire).await, "__cf_bm=bot; __oailb=planted-pin");
    assert_eq!(backend.ask(first(), &[]).await, "__oailb=planted-pin");

    // A browser would send them to any port of the host.
    let url = format!("http://{}/backend-api/codex", backend.other_port);
    backend.home.set(&[("upstream.chatgpt_url", &url)]);
    assert_eq!(backend.ask(first(), &[]).await, "");
    assert!(backend.home.all_files_holding("planted-pin").is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn one_models_own_limit_is_shown_beside_the_accounts() {
    let backend = Backend::start().await;
    for (limit, percent) in
        [("premium", 50), ("codex_otter", 8), ("premium", 55), ("codex_otter", 9)]
    {
        let reply = [
            &*format!("x-codex-active-limit: {limit}"),
            &format!("x-codex-secondary-used-percent: {percent}"),
        ];
        backend.ask(CodexConfig::chatgpt(), &reply).await;
    }
    let state: Overflow = backend.home.client().get("/overflow").unwrap();
    let shown = state.accounts[0].allowances.iter().map(|it| (&*it.name, it.used));
    assert_eq!(shown.collect::<Vec<_>>(), [("weekly", 0.55), ("otter weekly", 0.09)]);
}

//! Ways in which llama-server differs from a vendor's API, each of which once broke a session.

use sim::{Config, Sim};
use testkit::{Home, eventually};

use crate::servers::real::script::{Api, Client};
use crate::servers::real::server::{MODEL, Server, Slots};
use crate::servers::real::tap::Tap;

fn start(llama: &Server, settings: &[(&str, &str)]) -> (Tap, Home) {
    let tap = Tap::to(llama.address);
    let home = Home::new(&tap.url);
    home.set(settings);
    home.serve();
    (tap, home)
}

/// The server would drop the signed block, and answer 200.
#[test]
#[ignore = "needs llama.cpp"]
fn a_signed_summary_reaches_the_model_as_text() {
    let (vendor, llama) =
        (Sim::start(Config::default()).unwrap(), Server::llama("qwen3", 32_768, Slots::One));
    let (tap, home) =
        start(&llama, &[("upstream.url", &vendor.url()), ("compaction.threshold", "20k")]);
    let mut client = Client::new(&home, Api::Messages);
    client.model = "claude-opus-5-6";
    for _ in 0..20 {
        if vendor.records().iter().all(|it| !it.holds_signed_block) {
            client.read_file(3_000);
            client.settle();
        }
    }
    let swapped = vendor.records_where(|it| it.holds_signed_block).pop().unwrap().json();
    let summary = swapped["messages"][0]["content"][0]["content"].as_str().unwrap();
    let line = summary.lines().max_by_key(|line| line.len()).unwrap();

    home.set(&[("upstream.url", &tap.url)]);
    client.model = MODEL;
    client.ask(10, "");
    let sent = tap.exchanges().into_iter().find(|it| it.is_step()).unwrap().request;
    let messages = sent["messages"].as_array().unwrap().iter();
    let blocks: Vec<_> =
        messages.flat_map(|it| it["content"].as_array().into_iter().flatten()).collect();
    assert!(blocks.iter().all(|block| block["type"] != "compaction"));
    assert!(blocks.iter().any(|block| block["text"].as_str().is_some_and(|it| it.contains(line))));
}

/// The default slots share one context, which two copies of this history would overflow.
#[test]
#[ignore = "needs llama.cpp"]
fn a_summary_breaks_neither_the_reply_under_way_nor_the_next() {
    for api in [Api::Messages, Api::Responses] {
        let llama = Server::llama("qwen3", 16_384, Slots::Default);
        let (tap, home) = start(&llama, &[("compaction.form", "text")]);
        let mut client = Client::new(&home, api);
        (0..6).for_each(|_| client.add_turn(2_000));
        client.max_output = 300;
        assert!(client.ask(10, "CUE_RAMBLE").text().matches("and-so-on").count() > 250);
        client.ask(10, "CUE_DONE");
        client.settle();
        client.ask(10, "");

        let exchanges = tap.exchanges();
        assert!(exchanges.iter().all(|it| it.error().is_none()));
        let summary = exchanges.iter().find(|it| it.asks_for_summary()).unwrap();
        assert!(summary.cached() > 12_000 && exchanges.last().unwrap().holds_summary());
    }
}

/// Over Responses, the server reports a reply that the window has ended as completed.
#[test]
#[ignore = "needs llama.cpp"]
fn a_summary_that_was_cut_off_is_not_swapped_in() {
    for api in [Api::Messages, Api::Responses] {
        let llama = Server::llama("qwen3", 5_120, Slots::One);
        let settings = [("compaction.form", "text"), ("compaction.instructions", "CUE_UNFINISHED")];
        let (tap, home) = start(&llama, &settings);
        let mut client = Client::new(&home, api);
        (0..3).for_each(|_| client.add_turn(900));
        client.ask(900, "");
        eventually("the summary", || {
            tap.exchanges().iter().any(|it| it.text().contains("and-so-on"))
        });
        client.settle();
        client.ask(10, "");
        assert!(tap.exchanges().iter().all(|it| !it.mentions("and-so-on")));
        assert_eq!(client.session().swaps, 0);
    }
}

/// These templates refuse a user's message that follows another, or a tool's result.
#[test]
#[ignore = "needs llama.cpp"]
fn a_template_that_demands_alternating_roles_gets_summaries_and_swaps() {
    for (api, template) in [(Api::Messages, "mistral_nemo"), (Api::Responses, "gemma3")] {
        let llama = Server::llama(template, 16_384, Slots::One);
        let (tap, home) = start(&llama, &[]);
        let mut client = Client::new(&home, api);
        for _ in 0..12 {
            match api {
                Api::Messages => client.read_file(2_000),
                Api::Responses => client.ask(2_000, ""),
            };
            client.settle();
        }
        assert!(client.session().swaps >= 2 && tap.exchanges().last().unwrap().holds_summary());
        // What the template refuses is remembered.
        assert!(tap.exchanges().iter().filter(|it| it.error().is_some()).count() <= 2);
    }
}

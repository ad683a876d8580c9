//! What the real clients write agrees with what the gateway saw. `scripts/e2e` runs these.

use serde_json::Value;
use sim::{Config, Script, Sim};
use testkit::codex::{Exec, Login};
use testkit::{Claude, Home};

use crate::usage::{assert_near, dollars, number, recent, report};

/// The reports from the ledger and from the transcripts, which must agree.
fn both_reports(home: &Home, sim: &Sim) -> [Value; 2] {
    let (ledger, files) = (recent(home), report(home, &["--days", "2", "--transcripts"]));
    assert_near(number(&ledger["total"]["dollars"]), sim.dollars(), 1e-6);
    for cause in ["rereading", "new-input", "output", "subagents"] {
        assert_near(dollars(&files, cause), dollars(&ledger, cause), 1e-6);
    }
    assert_eq!(files["skipped"]["damaged_lines"], 0);
    assert_eq!(files["plan"].is_null(), ledger["plan"].is_null());
    let [recorded, read] = [&ledger, &files].map(|it| &it["sessions"][0]["label"]);
    assert_eq!([&read["session"], &read["title"]], [&recorded["session"], &recorded["title"]]);
    [ledger, files]
}

#[test]
#[ignore = "needs the real client"]
fn claude_codes_transcripts_agree_with_the_ledger() {
    for is_subscriber in [false, true] {
        let sim = Sim::start(Config::default()).unwrap();
        sim.on("work", Script::new().bash_loop(3, 20_000).subagent("look around").answer("done"));
        let home = Home::new(&sim.url());
        home.install_claude();
        let mut command = home.claude(&[]);
        if is_subscriber {
            Claude::subscriber(&mut command);
        }
        Claude::start(&mut command).ask("work");
        let [_, files] = both_reports(&home, &sim);
        assert!(dollars(&files, "subagents") > 0.0);
        assert_eq!(files["plan"].is_string(), is_subscriber);
    }
}

#[test]
#[ignore = "needs the real client"]
fn codexs_rollouts_agree_with_the_ledger() {
    for login in Login::BOTH {
        let sim = Sim::start(Config::default()).unwrap();
        sim.on("work", Script::new().bash_loop(3, 20_000).answer("done"));
        let home = Home::new(&sim.url());
        home.install_codex(login, &sim);
        let first = Exec::run(home.codex(&[]), &["work"]);
        first.answer();
        Exec::run(home.codex(&[]), &["fork", first.thread(), "hello"]).answer();
        let [ledger, files] = both_reports(&home, &sim);
        assert_eq!(files["total"]["tokens"], ledger["total"]["tokens"]);
    }
}

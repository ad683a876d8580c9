//! Reading real transcripts and rollouts, beside ccusage: the speed, and whether the totals agree.
//!
//! `CLAUDE_CONFIG_DIR` and `CODEX_HOME` name the agents' folders, and `CCUSAGE` the other program.

use anyhow::Context;
use serde_json::Value;
use walkdir::WalkDir;

use crate::{PAUSELESS, program, time};

pub fn run() -> anyhow::Result<()> {
    let home = tempfile::tempdir()?;
    for (agent, variable, folders, cost) in [
        ("claude", "CLAUDE_CONFIG_DIR", &["projects"][..], "totalCost"),
        ("codex", "CODEX_HOME", &["sessions", "archived_sessions"], "costUSD"),
    ] {
        let Some(root) = std::env::var_os(variable).map(std::path::PathBuf::from) else {
            println!("{agent}: skipped, since {variable} names no folder to read");
            continue;
        };
        let ccusage = std::env::var_os("CCUSAGE").context("run this through scripts/bench")?;
        let (mut ours, mut theirs) =
            (program(PAUSELESS, home.path()), program(ccusage, home.path()));
        ours.args(["usage", "--json", "--days", "9999", "--agent", agent]).env(variable, &root);
        theirs.args([agent, "daily", "--json", "--offline"]).env(variable, &root);
        let [(ours, our_time), (theirs, their_time)] = time([&mut ours, &mut theirs])?;

        let entries = folders.iter().flat_map(|it| WalkDir::new(root.join(it))).flatten();
        let files = entries.filter(|it| it.path().extension().is_some_and(|it| it == "jsonl"));
        let megabytes =
            files.flat_map(|it| it.metadata()).map(|it| it.len() as f64 / 1e6).sum::<f64>();
        let [our_speed, their_speed] =
            [our_time, their_time].map(|it| megabytes / it.as_secs_f64());
        let figure = |value: &Value| value.as_f64().context("a total is missing");
        let (tokens, totals) = (&ours["total"]["tokens"], &theirs["totals"]);
        let written = figure(&tokens["cache_write_5m"])? + figure(&tokens["cache_write_1h"])?;

        let title = format!("{agent}, {megabytes:.0} MB");
        println!("{title:<18}{:>14}{:>14}{:>10}", "pauseless", "ccusage", "ratio");
        for (name, ours, theirs) in [
            ("MB/s", our_speed, their_speed),
            ("input", figure(&tokens["input"])?, figure(&totals["inputTokens"])?),
            ("output", figure(&tokens["output"])?, figure(&totals["outputTokens"])?),
            ("cache reads", figure(&tokens["cache_read"])?, figure(&totals["cacheReadTokens"])?),
            ("cache writes", written, figure(&totals["cacheCreationTokens"])?),
            ("dollars", figure(&ours["total"]["dollars"])?, figure(&totals[cost])?),
        ] {
            let ratio = if ours == theirs { 1.0 } else { ours / theirs };
            println!("  {name:<16}{ours:>14.0}{theirs:>14.0}{ratio:>10.4}");
        }
    }
    Ok(())
}

//! The time of each command, from the start of its process to its end.

use std::time::Instant;

use serde_json::json;
use testkit::Ran;

use crate::conversation::{Conversation, Session};
use crate::peers::Bench;
use crate::probe::{Probe, percentile};

pub fn commands() {
    for (sessions, output) in [(20, 10_000), (200, 1_000_000)] {
        let bench = Bench::start(&[]);
        let home = &bench.home;
        std::fs::create_dir(home.root.join("bin")).unwrap();
        std::os::unix::fs::symlink("/usr/bin/true", home.root.join("bin/claude")).unwrap();
        let mut probe = Probe::to(home.address);
        for _ in 0..sessions {
            let conversation = Conversation::of_size(100_000);
            probe.time(&conversation, "", &conversation.body());
        }
        let hook = json!({ "hook_event_name": "PostToolUse", "session_id": "s", "tool_response": "x".repeat(output) }).to_string();
        let time = |args: &[&str], input: &str, before: &dyn Fn()| {
            let times: Vec<_> = (0..30)
                .map(|_| {
                    before();
                    let start = Instant::now();
                    Ran::of(&mut home.command(args), input).ok();
                    start.elapsed().as_secs_f64() * 1e3
                })
                .collect();
            percentile(&times, 50)
        };
        println!("with {sessions} sessions, and {output} bytes of tool output in the hook:");
        for args in [
            &["--version"][..],
            &["hook"],
            &["statusline"],
            &["run"],
            &["status"],
            &["stats"],
            &["recall", "kernel"],
            &["config", "get"],
            &["config", "set", "idle.notify", "false"],
        ] {
            println!("  {:<32}{:.1} ms", args.join(" "), time(args, &hook, &|| {}));
        }
        println!(
            "  {:<32}{:.1} ms",
            "run, starting the gateway",
            time(&["run"], "", &|| home.kill_gateway())
        );
    }
}

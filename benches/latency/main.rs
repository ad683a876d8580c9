//! What the gateway adds to a request, beside nginx in the same run. `docs/benchmarks.md` has the method.
//!
//! Arguments choose scenarios by name. `LITELLM` may name a `litellm` program to compare with too.

mod codex;
mod commands;
mod conversation;
mod load;
mod peers;
mod probe;
mod requests;
mod upstream;

fn main() {
    let chosen: Vec<String> =
        std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let scenarios: [(&str, fn()); 11] = [
        ("sizes", requests::sizes),
        ("unread", requests::unread),
        ("swap", requests::swap),
        ("variants", requests::variants),
        ("codex", codex::bodies),
        ("modes", requests::modes),
        ("events", requests::events),
        ("busy", load::busy),
        ("memory", load::memory),
        ("loop", load::long_loop),
        ("commands", commands::commands),
    ];
    for (name, run) in scenarios {
        if chosen.is_empty() || chosen.iter().any(|it| it == name) {
            println!("\n## {name}");
            run();
        }
    }
}

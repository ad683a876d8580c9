//! Which server a seed plays against.

use fastrand::Rng;
use sim::{Personality, UsageReport};

use crate::client::CLAUDE_MODELS;

/// Three seeds in seven have a server that is not the vendor's.
pub fn draw(seed: u64, has_codex: bool) -> Personality {
    // The draws have a generator of their own, so a new one leaves each seed's actions as they are.
    let mut rng = Rng::with_seed(!seed);
    let usage = rng.choice(UsageReport::UNUSABLE).unwrap();
    let base = match seed % 7 {
        1 => Personality { translated_model: Some(CLAUDE_MODELS[1]), ..Personality::default() },
        3 => Personality { usage, ..Personality::lenient() },
        5 if rng.bool() => Personality::llama_cpp(),
        5 => Personality::lenient(),
        // One report has ChatGPT's backend label its streams.
        _ => return Personality { chatgpt: rng.u8(..4) > 0, ..Personality::default() },
    };
    Personality {
        usage: if rng.u8(..4) == 0 { usage } else { base.usage },
        unlisted_too_long: rng.choice([400, 413, 422]).filter(|_| rng.u8(..3) == 0),
        errors_in_stream: rng.u8(..3) == 0,
        // Codex's own requests break that rule after any turn that did not finish.
        alternating_roles: base.lenient && !has_codex && rng.u8(..3) == 0,
        ..base
    }
}

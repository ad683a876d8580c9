//! Codex's requests: plain on a key, and in zstd on a ChatGPT login.

use std::cell::RefCell;
use std::fmt::Write;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::conversation::{Session, listing, prose};
use crate::peers::Bench;
use crate::probe::{Probe, percentile};
use crate::requests::{COUNTED, compare_probes, plain};

pub fn bodies() {
    for (size, rounds) in [(100_000, 400), (2_000_000, 100), (8_000_000, 60), (30_000_000, 20)] {
        let bench = Bench::start(&[("compaction.enabled", "false")]);
        let mut thread = Thread::of_size(size);
        let label = format!("{} MB", size as f64 / 1e6);
        compare_probes(&label, "nginx", probes(&bench), &mut thread, rounds, plain(""));
        compare_zstd(&label, &bench, &mut thread, rounds);
    }
    let bench = Bench::start(&[("models.gpt-6-3-astra.window", "100M")]);
    let (mut thread, [_, _, mut probe]) = (Thread::of_size(8_000_000), probes(&bench));
    while bench.swaps() == 0 {
        thread.extend(3);
        probe.time(&thread, COUNTED, &thread.body());
        std::thread::sleep(Duration::from_millis(200));
    }
    let label = "8 MB, swapped";
    compare_probes(label, "nginx", probes(&bench), &mut thread, 60, plain(COUNTED));
    compare_zstd(label, &bench, &mut thread, 60);
}

/// Unpacking alone is one call into a buffer that is there already, on the very bodies that are sent.
fn compare_zstd(label: &str, bench: &Bench, thread: &mut Thread, rounds: usize) {
    let state = RefCell::new((zstd::bulk::Decompressor::new().unwrap(), Vec::new(), Vec::new()));
    let encode = |thread: &Thread| {
        let (body, (unpacker, buffer, times)) = (thread.body(), &mut *state.borrow_mut());
        let packed = zstd::encode_all(&body[..], 3).unwrap();
        buffer.resize(body.len(), 0);
        std::thread::sleep(Duration::from_millis(5));
        let start = Instant::now();
        unpacker.decompress_to_buffer(&packed, &mut buffer[..]).unwrap();
        times.push(start.elapsed().as_secs_f64() * 1e3);
        (LOGIN, packed)
    };
    let label = format!("{label}, zstd");
    let [nginx, ours] = compare_probes(&label, "nginx", probes(bench), thread, rounds, encode);
    let unpacking = percentile(&state.borrow().2, 50);
    println!(
        "{:<24}unpacking takes {unpacking:.3} ms; beyond nginx's time, pauseless adds {:.2}× that",
        "",
        (ours - nginx) / unpacking
    );
}

fn probes(bench: &Bench) -> [Probe; 3] {
    let mut probes = bench.targets().map(|(_, address)| Probe::to(address));
    probes.iter_mut().for_each(|probe| probe.path = "/v1/responses");
    probes
}

/// A growing thread, shaped as the real client sends it.
struct Thread {
    id: String,
    rng: fastrand::Rng,
    /// The JSON of its items, with commas between them.
    items: String,
    turns: usize,
}

impl Session for Thread {
    fn of_size(size: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(size as u64);
        let tool =
            json!({ "type": "custom", "name": "exec", "description": prose(&mut rng, 3_000) });
        let opening = [
            json!({ "type": "additional_tools", "id": "at_1", "role": "developer", "tools": [tool] }),
            message("developer", "model.base_instructions", &prose(&mut rng, 3_000)),
            message("user", "user.text", &prose(&mut rng, 40)),
        ];
        let items = opening.map(|item| item.to_string()).join(",");
        let mut thread = Self { id: format!("bench-{}", fastrand::u64(..)), rng, items, turns: 0 };
        while thread.items.len() < size {
            let lines = thread.rng.usize(5..120);
            thread.extend(lines);
        }
        thread
    }

    fn extend(&mut self, lines: usize) {
        let (id, rng) = (self.next_call(), &mut self.rng);
        self.turns += 1;
        let input =
            format!("text((await tools.exec_command({{cmd:\"cat {}\"}})).output)", prose(rng, 1));
        let call = json!({ "type": "custom_tool_call", "id": format!("ctc_{id}"), "call_id": id, "name": "exec", "input": input });
        let ciphertext: String = std::iter::repeat_with(|| rng.alphanumeric()).take(600).collect();
        let reasoning = json!({ "type": "reasoning", "id": format!("rs_{id}"), "summary": [], "encrypted_content": ciphertext });
        let output = json!([{ "type": "input_text", "text": listing(rng, lines) }]);
        let output = json!({ "type": "custom_tool_call_output", "call_id": id, "output": output });
        write!(self.items, ",{call},{reasoning},{output}").unwrap();
    }

    fn body(&self) -> Vec<u8> {
        let Self { id, items, turns, .. } = self;
        let rest = format!(
            r#""store":false,"prompt_cache_key":"{id}","client_metadata":{{"turn_id":"{turns}"}}"#
        );
        format!(r#"{{"model":"gpt-6.3-astra","stream":true,"input":[{items}],{rest}}}"#)
            .into_bytes()
    }

    fn headers(&self) -> String {
        let metadata =
            json!({ "thread_id": self.id, "request_kind": "turn", "thread_source": "user" });
        format!(
            "authorization: Bearer sk-made-up\r\noriginator: codex_exec\r\nsession-id: {0}\r\n\
             thread-id: {0}\r\nx-codex-turn-metadata: {metadata}\r\nx-call: {1}\r\n",
            self.id,
            self.next_call()
        )
    }
}

impl Thread {
    fn next_call(&self) -> String {
        format!("call_{:06}", self.turns + 1)
    }
}

fn message(role: &str, kind: &str, text: &str) -> Value {
    json!({
        "type": "message", "role": role, "content": [{ "type": "input_text", "text": text }],
        "internal_chat_message_metadata_passthrough": { "content_item_kinds": [kind] },
    })
}

const LOGIN: &str = "content-encoding: zstd\r\nchatgpt-account-id: made-up\r\n";

//! How fast `pauseless estimate` reads transcripts, and in how much memory, beside a plain read of
//! the same files. `cargo bench --bench estimate` writes 2 GB at a time to a temporary folder.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;

fn main() -> anyhow::Result<()> {
    println!(
        "{:<36}{:>9}{:>9}{:>13}{:>10}",
        "input", "seconds", "MB/s", "x plain read", "peak MiB"
    );
    for (name, files, megabytes, largest_result) in [
        ("10 MB in 5 files", 5, 10, 16_000),
        ("2 GB in 1,000 files", 1_000, 2_000, 16_000),
        ("2 GB in 1,000 files of short lines", 1_000, 2_000, 200),
        ("2 GB in 20,000 files", 20_000, 2_000, 16_000),
        ("2 GB in one file", 1, 2_000, 16_000),
    ] {
        let folder = tempfile::tempdir()?;
        let paths: Vec<_> = (0..files).map(|n| folder.path().join(format!("{n}.jsonl"))).collect();
        let mut random = fastrand::Rng::with_seed(1);
        for path in &paths {
            write_transcript(path, megabytes * 1_000_000 / files, largest_result, &mut random)?;
        }
        let start = Instant::now();
        let bytes = paths.iter().map(|path| io::copy(&mut File::open(path)?, &mut io::sink()));
        let bytes = bytes.sum::<io::Result<u64>>()?;
        let plain = start.elapsed().as_secs_f64();

        for (name, options) in
            [(name, &["--json"][..]), ("  as text", &[]), ("  --compare", &["--compare"])]
        {
            let (seconds, peak) = estimate(folder.path(), options)?;
            let (speed, ratio) = (bytes as f64 / 1e6 / seconds, seconds / plain);
            let peak = peak.map_or("unknown".into(), |kib| (kib / 1024).to_string());
            println!("{name:<36}{seconds:>9.2}{speed:>9.0}{ratio:>13.1}{peak:>10}");
        }
    }
    Ok(())
}

/// The seconds taken and, on Linux, the peak memory in KiB.
fn estimate(folder: &Path, options: &[&str]) -> anyhow::Result<(f64, Option<u64>)> {
    let start = Instant::now();
    let mut child = Command::new(env!("CARGO_BIN_EXE_pauseless"))
        .env(config::env::HOME, folder)
        .arg("estimate")
        .args(options)
        .arg(folder)
        .stdout(Stdio::null())
        .spawn()?;
    let mut peak = None;
    while child.try_wait()?.is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id()));
        let line = status.as_deref().ok().and_then(|status| status.split("VmHWM:").nth(1));
        peak = peak.max(line.and_then(|line| line.split_whitespace().next()?.parse().ok()));
        std::thread::sleep(Duration::from_millis(2));
    }
    anyhow::ensure!(child.wait()?.success(), "estimate failed");
    Ok((start.elapsed().as_secs_f64(), peak))
}

/// A tool loop in the client's format: a reply over two lines, then a result that is source code.
fn write_transcript(
    path: &Path,
    size: usize,
    largest_result: usize,
    random: &mut fastrand::Rng,
) -> anyhow::Result<()> {
    let code = include_str!("estimate.rs").repeat(8);
    let mut out = BufWriter::new(File::create(path)?);
    let (mut written, mut second, mut context) = (0, 1_800_000_000, 20_000);
    while written < size {
        second += if random.u8(..200) == 0 { 9_000 } else { 10 };
        context = if context > 900_000 { 30_000 } else { context + random.u32(..3_000) };
        let id = format!("msg_{:024x}", random.u64(..));
        let usage = json!({
            "input_tokens": 3, "cache_creation_input_tokens": 900, "cache_read_input_tokens": context,
            "cache_creation": { "ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 900 },
            "output_tokens": 250, "service_tier": "standard",
        });
        let reply = |block| json!({ "id": id, "model": "claude-opus-5-6", "content": [block], "usage": usage });
        let result =
            json!({ "type": "tool_result", "content": code[..random.usize(..largest_result)] });
        for (kind, message) in [
            ("assistant", reply(json!({ "type": "text", "text": code[..200] }))),
            ("assistant", reply(json!({ "type": "tool_use", "name": "Read", "input": {} }))),
            ("user", json!({ "role": "user", "content": [result] })),
        ] {
            let uuid = format!("{:036x}", random.u128(..));
            let line = json!({
                "parentUuid": uuid, "isSidechain": false, "type": kind, "message": message,
                "uuid": uuid, "timestamp": jiff::Timestamp::from_second(second)?, "sessionId": uuid,
                "cwd": "/home/someone/project", "version": "2.1.358", "gitBranch": "main",
            })
            .to_string();
            writeln!(out, "{line}")?;
            written += line.len() + 1;
        }
    }
    Ok(out.flush()?)
}

//! The archive's speed and size: `cargo bench -p pauseless-store --bench archive -- [MB…] [PATH…]`.
//!
//! Fills an archive to each size (40 and 400 MB of text by default), eight sessions at a time. One
//! of them never ends, and scoped searches use it. Queries are drawn from the text, and each runs
//! once, with the file in the system's cache. With folders, their files replace generated text.
//! With Claude Code transcripts (`*.jsonl`), their messages are used as far as they reach.

mod corpus;
mod transcripts;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use corpus::Corpus;
use fastrand::Rng;
use jiff::Timestamp;
use pauseless_store::archive::{Archive, Key, MAX_RESULT_CHARS, Message};

fn main() {
    let arguments = std::env::args().skip(1).filter(|argument| !argument.starts_with("--"));
    let (sizes, folders): (Vec<_>, Vec<_>) = arguments.partition(|a| a.parse::<usize>().is_ok());
    let sizes: Vec<usize> = sizes.iter().flat_map(|size| size.parse()).collect();
    let (transcripts, folders) =
        folders.into_iter().map(PathBuf::from).partition(|path| path.is_file());
    let folder = tempfile::tempdir().unwrap();
    let mut bench = Bench {
        archive: Archive::open(Some(&folder.path().join("archive.db"))).unwrap(),
        corpus: Corpus::new(1, folders),
        real_turns: Box::new(transcripts::turns(transcripts)),
        rng: Rng::with_seed(2),
        sessions: (0..8).map(|number| (format!("{number:036}"), Vec::new())).collect(),
        lines: Vec::new(),
        bytes: 0,
        storing: Duration::ZERO,
        indexing: Duration::ZERO,
    };
    for megabytes in if sizes.is_empty() { vec![40, 400] } else { sizes } {
        bench.fill(megabytes * 1_000_000);
        bench.search();
    }
    bench.delete();
}

struct Bench {
    archive: Archive,
    corpus: Corpus,
    real_turns: Box<dyn Iterator<Item = Vec<Message>>>,
    rng: Rng,
    sessions: Vec<(String, Vec<Key>)>,
    /// A sample of the stored text.
    lines: Vec<String>,
    bytes: usize,
    storing: Duration,
    indexing: Duration,
}

impl Bench {
    fn fill(&mut self, bytes: usize) {
        while self.bytes < bytes {
            let slot = self.rng.usize(..self.sessions.len());
            let (session, keys) = &mut self.sessions[slot];
            if slot > 0 && keys.len() >= 600 {
                (*session, *keys) = (format!("{:036}", self.bytes), Vec::new());
            }
            // About what one summary replaces.
            let mut turn = |index: usize| {
                if let Some(turn) = self.real_turns.next() {
                    return turn;
                }
                // As in a tool loop, each turn has a call, and the result of the one before.
                let id = keys.len() + index;
                let result = format!("[result of toolu_{id}]\n{}", self.corpus.message());
                let said = self.corpus.message();
                let call = format!("{said}[call Read toolu_{}]\nfile_path: /src/{id}.rs", id + 1);
                let message = |(role, text): (&str, String)| Message { role: role.into(), text };
                Vec::from([("user", result), ("assistant", call)].map(message))
            };
            let turns: Vec<_> = (0..150).map(&mut turn).collect();
            for Message { text, .. } in turns.iter().flatten() {
                self.bytes += text.len();
                let line = self.rng.choice(text.lines().collect::<Vec<_>>());
                self.lines.extend(line.filter(|line| !line.trim().is_empty()).map(str::to_owned));
            }
            let stored = keys.len();
            keys.extend(turns.iter().map(|_| self.rng.u128(..).to_le_bytes()));
            let render = |index: usize| turns[index - stored].clone();
            self.storing += time(|| self.archive.add(session, keys, render, NOW).unwrap());
            self.indexing += time(|| while self.archive.index_next().unwrap() {});
        }
        let (text, file) = (self.bytes as f64 / 1e6, self.archive.size().unwrap() as f64 / 1e6);
        let [stored, indexed] =
            [self.storing, self.storing + self.indexing].map(|time| text / time.as_secs_f64());
        println!(
            "\n{text:.0} MB of text takes {file:.1} MB on disk, {:.2} times as much",
            file / text
        );
        println!("stored at {stored:.0} MB/s, stored and indexed at {indexed:.1} MB/s");
    }

    fn search(&mut self) {
        println!("{:<24}{:>24}{:>24}", "ms: p50, p95, max", "unscoped", "with making the scope");
        let mut all = [Vec::new(), Vec::new()];
        for (kind, make) in QUERIES {
            let queries: Vec<_> = (0..100).map(|_| make(self)).collect();
            let times = [false, true].map(|scoped| {
                let search = |query| {
                    let scope = scoped.then(|| self.archive.scope(&self.sessions[0].1).unwrap());
                    self.archive.search(query, scope.as_ref(), MAX_RESULT_CHARS, 0).unwrap()
                };
                queries.iter().map(|query| time(|| search(query))).collect::<Vec<_>>()
            });
            all.iter_mut().zip(&times).for_each(|(all, times)| all.extend(times));
            report(kind, times);
        }
        report("all", all);
    }

    fn delete(&self) {
        let forget = time(|| self.archive.forget(&[&self.sessions[1].0]).unwrap());
        let cap = self.archive.size().unwrap() / 10 * 9;
        let expire =
            time(|| self.archive.expire(NOW, Duration::MAX, cap, &[&self.sessions[0].0]).unwrap());
        let all = time(|| self.archive.forget_all().unwrap());
        println!("\nforget one {forget:.1?}, expire a tenth {expire:.1?}, forget all {all:.1?}");
    }

    /// Consecutive words of the stored text.
    fn words(&mut self, count: usize) -> String {
        loop {
            let line = &self.lines[self.rng.usize(..self.lines.len())];
            let words: Vec<_> = line.split_whitespace().collect();
            let run = self.rng.choice(words.windows(count)).map(|run| run.join(" "));
            if let Some(run) = run.filter(|run| run.is_ascii() && run.len() < 400) {
                return run;
            }
        }
    }

    fn long_word(&mut self) -> String {
        (0..20).map(|_| self.words(1)).max_by_key(String::len).unwrap()
    }

    /// Transcripts may have no such text, and the query is then generated.
    fn cjk(&mut self, chars: usize) -> String {
        let mut lines = (0..10_000).map(|_| &self.lines[self.rng.usize(..self.lines.len())]);
        let line = lines.find(|line| line.ends_with('。')).cloned();
        line.unwrap_or_else(|| self.corpus.cjk()).chars().take(chars).collect()
    }

    fn pick(&mut self, words: &str, count: usize) -> Vec<String> {
        let words: Vec<_> = words.split(' ').collect();
        (0..count).map(|_| words[self.rng.usize(..words.len())].to_owned()).collect()
    }
}

fn time<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    std::hint::black_box(work());
    start.elapsed()
}

fn report(kind: &str, columns: [Vec<Duration>; 2]) {
    print!("{kind:<24}");
    for mut times in columns {
        times.sort();
        for percent in [50, 95, 100] {
            print!("{:>8.1}", times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3);
        }
    }
    println!();
}

type MakeQuery = fn(&mut Bench) -> String;

const QUERIES: [(&str, MakeQuery); 17] = [
    ("common word", |bench| bench.pick(COMMON, 1).concat()),
    ("rare identifier or path", Bench::long_word),
    ("absent word", |bench| (0..8).map(|_| bench.rng.lowercase()).collect()),
    ("common words run on", |bench| bench.pick(COMMON, 3).concat()),
    ("1 or 2 characters", |b| b.words(1).chars().take(b.rng.usize(1..3)).collect()),
    ("punctuation", |bench| bench.pick("-> :: ?; !== && % _ * \" { ]: <=> |||", 1).concat()),
    ("CJK, 1 or 2", |bench| {
        let chars = bench.rng.usize(1..3);
        bench.cjk(chars)
    }),
    ("CJK, 6", |bench| bench.cjk(6)),
    ("absent, 1 or 2", |b| (0..b.rng.usize(1..3)).map(|_| b.rng.char('가'..'힣')).collect()),
    ("phrase of 3", |bench| bench.words(3)),
    ("phrase of 8", |bench| bench.words(8)),
    ("3 common words", |bench| bench.pick(COMMON, 3).join(" ")),
    ("3 unrelated words", |bench| [(); 3].map(|()| bench.words(1)).join(" ")),
    ("common and absent", |bench| bench.pick(COMMON, 2).join(" ") + " qzj"),
    ("question", |b| format!("What did the {} say about {}?", b.long_word(), b.words(2))),
    ("question, absent words", |b| format!("why was {} so sluggish yesterday", b.words(3))),
    ("question of 8 words", |b| format!("how {}?", [(); 8].map(|()| b.words(1)).join(" "))),
];

const COMMON: &str = "the and for with this file value error name from test type return self let";
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

//! Text to fill an archive with: generated code, logs, prose and Chinese or Japanese, whose words
//! follow Zipf's law, or the text files of a folder.

use std::path::PathBuf;

use fastrand::Rng;

pub struct Corpus {
    rng: Rng,
    words: Vec<String>,
    cjk_words: Vec<String>,
    /// Shuffled. Once they run out, all text is generated.
    files: Vec<PathBuf>,
    /// What is left of the file being used, last line first.
    lines: Vec<String>,
}

impl Corpus {
    pub fn new(seed: u64, mut folders: Vec<PathBuf>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut files = Vec::new();
        while let Some(folder) = folders.pop() {
            for entry in fs_err::read_dir(folder).unwrap().map(Result::unwrap) {
                let is_folder = entry.file_type().unwrap().is_dir();
                if is_folder { &mut folders } else { &mut files }.push(entry.path());
            }
        }
        files.sort();
        rng.shuffle(&mut files);
        let syllables: Vec<_> = SYLLABLES.split(' ').collect();
        let made_up = (0..60_000)
            .map(|_| (0..rng.usize(2..5)).map(|_| *zipf(&mut rng, &syllables)).collect::<String>());
        let words = COMMON_WORDS.split(' ').map(str::to_owned).chain(made_up).collect();
        let characters: Vec<_> = ('ぁ'..='ん').chain('一'..'\u{5c00}').collect();
        let cjk_words = (0..30_000)
            .map(|_| (0..rng.usize(1..4)).map(|_| *zipf(&mut rng, &characters)).collect())
            .collect();
        Self { rng, words, cjk_words, files, lines: Vec::new() }
    }

    /// Most messages are short, while most of the bytes are in long ones, of up to 2 MB.
    pub fn message(&mut self) -> String {
        let most = match self.rng.u32(..10_000) {
            0 => 2_000_000,
            1..100 => 80_000,
            100..1500 => 12_000,
            1500..5000 => 2000,
            _ => 300,
        };
        let bytes = self.rng.usize(most / 10..most);
        let kind = self.rng.u32(..10);
        let mut text = String::new();
        while text.len() < bytes {
            let line = match kind {
                0 => self.cjk(),
                _ if let Some(line) = self.line_of_a_file() => line,
                1..=3 => self.prose(),
                _ => self.code(),
            };
            text.push_str(&line);
            text.push('\n');
        }
        text
    }

    fn line_of_a_file(&mut self) -> Option<String> {
        while self.lines.is_empty() {
            // Binary files are passed over, and huge ones are mostly generated tables.
            let text = fs_err::read_to_string(self.files.pop()?).unwrap_or_default();
            if text.len() < 1_000_000 {
                self.lines = text.lines().rev().map(str::to_owned).collect();
            }
        }
        self.lines.pop()
    }

    pub fn cjk(&mut self) -> String {
        let words = (0..self.rng.usize(5..30)).map(|_| zipf(&mut self.rng, &self.cjk_words));
        words.map(String::as_str).chain(["。"]).collect()
    }

    fn prose(&mut self) -> String {
        let words = (0..self.rng.usize(5..30)).map(|_| zipf(&mut self.rng, &self.words).as_str());
        words.collect::<Vec<_>>().join(" ") + "."
    }

    fn code(&mut self) -> String {
        let template = *zipf(&mut self.rng, &CODE);
        let mut line = "    ".repeat(self.rng.usize(..4));
        for character in template.chars() {
            let word = zipf(&mut self.rng, &self.words);
            match character {
                '@' => line.push_str(word),
                '^' => line.push_str(&(word[..1].to_uppercase() + &word[1..])),
                '#' => line.push_str(&self.rng.u32(..2000).to_string()),
                '~' => line.push_str(&format!("{:012x}", self.rng.u64(..1 << 48))),
                other => line.push(other),
            }
        }
        line
    }
}

fn zipf<'a, T>(rng: &mut Rng, items: &'a [T]) -> &'a T {
    &items[((items.len() + 1) as f64).powf(rng.f64()) as usize - 1]
}

const CODE: [&str; 14] = [
    "let @_@ = self.@.@_@(&@)?;",
    "}",
    "pub fn @_@(@: &^^, @: usize) -> Result<^> {",
    "// @ @ @ @ @ @ @",
    "if (@^ !== null && @.@^ > #) {",
    "def @_@(self, @: str) -> dict[str, ^]:",
    "return @.@(@, @=#)",
    "src/@/@_@.rs:#:#: @ @ @",
    "import { ^^, @^ } from \"./@/@\";",
    "\"@_@\": \"@-@\",",
    "test @::@::@_@_@ ... ok",
    "error[E#]: cannot find `@_@` in this scope",
    "~ @ @ @ @ @",
    "2026-03-14T09:26:53.#Z WARN @::@: @ @ id=~ took=#ms",
];

const COMMON_WORDS: &str = "the of to and a in is that for it with as not on be this by file value \
    error name from or are if test data type new return when can all request string result use \
    path list set get config user function should time index key state message read write check \
    server client buffer length update default session response failed connection timeout cache";

const SYLLABLES: &str = "er in re on at en ti al or te an st le es ing con de ar ed se it ra ion \
    pro ne li co me ro is ma ic ch ta la ent pa di ur ve un ex sh ac ol com per ment lo mi ad ut \
    th po ge ul im ck ap tr ous ab fi bo op ig um ly ca sp fo ble ver sub qu gr wa ph ke ju zy ow";

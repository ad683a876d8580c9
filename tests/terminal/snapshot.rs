//! Recording what commands print, and holding it against `snapshots/COMMAND.txt`.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use testkit::{Home, Ran};

use crate::terminal::wording::assert_plain;

pub struct Snapshot<'a> {
    home: &'a Home,
    name: &'a str,
    text: String,
}

impl<'a> Snapshot<'a> {
    /// It opens with the help of the command, and of each command under it.
    pub fn of(home: &'a Home, name: &'a str) -> Self {
        let mut snapshot = Self::empty(home, name);
        for command in [vec![name.to_owned()], subcommands(home, name)].concat() {
            snapshot.help(&command);
        }
        snapshot
    }

    pub fn empty(home: &'a Home, name: &'a str) -> Self {
        Self { home, name, text: String::new() }
    }

    pub fn help(&mut self, command: &str) -> &mut Self {
        let text = help(self.home, command);
        self.text += &format!("$ {}\n{text}\n", format!("pauseless help {command}").trim());
        self
    }

    /// Says what has changed between two commands.
    pub fn note(&mut self, text: &str) -> &mut Self {
        self.text += &format!("# {text}\n\n");
        self
    }

    /// Runs `pauseless` with these words, which are split as a shell would.
    pub fn run(&mut self, line: &str) -> &mut Self {
        self.run_with(line, "", |_| {})
    }

    pub fn run_with(
        &mut self,
        line: &str,
        input: &str,
        adjust: impl Fn(&mut Command),
    ) -> &mut Self {
        let mut command = self.home.command(&[]);
        adjust(command.args(shlex::split(line).unwrap()));
        self.add(line, Ran::of(&mut command, input))
    }

    /// Standard error comes first, with each line marked.
    pub fn add(&mut self, line: &str, Ran { code, stdout, stderr }: Ran) -> &mut Self {
        let stderr: String = stderr.lines().map(|line| format!("2> {line}\n")).collect();
        let mut text = format!("$ pauseless {line}\n{stderr}{stdout}");
        assert_plain(&text);
        if code != Some(0) {
            text += &format!("[exit {}]\n", code.unwrap_or(-1));
        }
        self.text += &(mask(self.home, &text) + "\n");
        self
    }

    #[track_caller]
    pub fn check(&self) {
        let lines = self.text.trim_end().lines();
        let text: String = lines.map(|line| format!("{}\n", line.trim_end())).collect();
        let path = path(self.name);
        if std::env::var_os("RECORD").is_some() {
            return std::fs::write(path, text).unwrap();
        }
        let diff = Ran::of(Command::new("diff").arg("-uN").arg(&path).arg("-"), &text);
        assert!(diff.code == Some(0), "{}{}\n{RECORD}", diff.stdout, diff.stderr);
    }
}

pub fn path(command: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR"))
        .join(format!("tests/terminal/snapshots/{command}.txt"))
}

/// Those that the help of `command` lists, each with `command` before it.
pub fn subcommands(home: &Home, command: &str) -> Vec<String> {
    let help = help(home, command);
    let is_list = |part: &&str| match command {
        "" => !part.starts_with("Options:"),
        _ => part.starts_with("Commands:"),
    };
    let lines = help.split("\n\n").filter(is_list).flat_map(str::lines);
    let names = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names = names.filter(|name| !["", "help"].contains(name));
    names.map(|name| format!("{command} {name}").trim().to_owned()).collect()
}

fn help(home: &Home, command: &str) -> String {
    home.run(&["help"].into_iter().chain(command.split_whitespace()).collect::<Vec<_>>()).ok()
}

/// Hides what differs from run to run. Sizes and prices keep their shape, so that a change of policy
/// leaves the snapshots as they are.
fn mask(home: &Home, text: &str) -> String {
    static PADDING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\S)  +").unwrap());
    static FIGURES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\d+\.\d+|\b[\d.]+%|\b[\d.]+[kM]\b").unwrap());
    static PATTERNS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        MASKS.iter().map(|(pattern, mask)| (Regex::new(pattern).unwrap(), *mask)).collect()
    });
    let root = home.root.to_str().unwrap();
    let text = text.replace(Home::binary().to_str().unwrap(), "[PROGRAM]");
    // The width of a table depends on the paths in it.
    let unpad = |part: &str| match part.lines().any(|line| line.starts_with(root)) {
        true => PADDING.replace_all(part, "$1  ").into_owned(),
        false => part.to_owned(),
    };
    let text = text.split("\n\n").map(unpad).collect::<Vec<_>>().join("\n\n");
    let text = text.replace(root, "~").replace(control::VERSION, "[VERSION]");
    let text = (PATTERNS.iter())
        .fold(text, |text, (pattern, mask)| pattern.replace_all(&text, *mask).into_owned());
    if text.starts_with("$ pauseless config") {
        return text;
    }
    let digits = |found: &Captures| found[0].replace(|c: char| c.is_ascii_digit(), "#");
    FIGURES.replace_all(&text, digits).into_owned()
}

const MASKS: [(&str, &str); 9] = [
    (r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "[SESSION]"),
    (r"\b[0-9a-f]{32,}\b", "[SECRET]"),
    (r"\b[0-9a-f]{8}\b", "[  ID  ]"),
    (r"\d{4}-\d\d-\d\d(T[\d:.]+Z| \d\d:\d\d \S+)", "[TIME]"),
    (r"\d{4}-\d\d-\d\d( \d\d:\d\d)?", "[  DATE  ]"),
    (r"127\.0\.0\.1:\d{4,}", "127.0.0.1:[PORT]"),
    (r"(?m)^ +\d{1,3}( +\d+%  )", "   ###$1"),
    (r"process \d+", "process [PID]"),
    (r"\b(\d+ min )?[\d.]+ (s|ms|min)\b", "[N] s"),
];
pub const RECORD: &str = "If that is meant: RECORD=1 cargo test terminal::";

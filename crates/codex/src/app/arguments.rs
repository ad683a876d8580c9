//! Reading a command line of Codex's.

use std::ffi::OsString;
use std::ops::Range;

use client::start::Intent;
use serde_json::{Map, Value};

use super::toml;

#[derive(Clone, Default)]
pub struct Arguments {
    all: Vec<OsString>,
    options: Vec<CliOption>,
    /// The subcommands, and whatever else is no option.
    words: Vec<String>,
}

#[derive(Clone)]
struct CliOption {
    /// The option's long name.
    name: String,
    value: Option<String>,
    /// The option's position in the command line.
    span: Range<usize>,
}

impl Arguments {
    pub fn parse(all: &[OsString]) -> Self {
        let mut parsed = Self { all: all.to_vec(), ..Self::default() };
        let args = all.iter().map(|arg| arg.to_string_lossy()).take_while(|arg| arg != "--");
        let mut args = args.enumerate().peekable();
        while let Some((start, arg)) = args.next() {
            let Some((name, joined)) = split_option(&arg) else {
                parsed.words.push(arg.into_owned());
                continue;
            };
            let (mut value, mut end) = (joined.map(str::to_owned), start + 1);
            // `--image` takes all the values that follow it.
            while joined.is_none()
                && WITH_VALUE.contains(&name)
                && (value.is_none() || name == "--image")
                && let Some((index, next)) = args.next_if(|(_, next)| !next.starts_with('-'))
            {
                (value, end) = (Some(next.into_owned()), index + 1);
            }
            parsed.options.push(CliOption { name: name.to_owned(), value, span: start..end });
        }
        parsed
    }

    pub fn intent(&self) -> Intent {
        let words: Vec<_> = self.words.iter().map(String::as_str).collect();
        match words[..] {
            _ if self.has("--help") || self.has("--version") => Intent::Help,
            ["help", ..] | ["exec" | "e", "help", ..] => Intent::Help,
            ["app-server", _, ..] => Intent::Standalone,
            [first, ..] if STANDALONE.contains(&first) => Intent::Standalone,
            _ => Intent::Session,
        }
    }

    /// Returns `None` if the command line starts the TUI with a new thread.
    pub fn subcommand(&self) -> Option<&str> {
        let first = self.words.first().map(String::as_str);
        first.filter(|word| SESSIONS.contains(word) || STANDALONE.contains(word))
    }

    pub fn is_headless(&self) -> bool {
        matches!(self.subcommand(), Some("exec" | "e" | "review"))
    }

    pub fn has(&self, name: &str) -> bool {
        self.options.iter().any(|option| option.name == name)
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.options.iter().rfind(|option| option.name == name)?.value.as_deref()
    }

    /// What `-c`, `--enable` and `--disable` set.
    pub fn settings(&self) -> Value {
        let mut settings = Value::Null;
        let given = self.options.iter().filter_map(CliOption::setting);
        let given = given.map(|(key, value)| (key.to_owned(), toml::parse_value(value)));
        let switches = [("--enable", true), ("--disable", false)].into_iter();
        let features = switches.flat_map(|(name, is_on)| {
            let options = self.options.iter().filter(move |option| option.name == name);
            let features = options.filter_map(|option| option.value.as_ref());
            features.map(move |feature| (format!("features.{feature}"), is_on.into()))
        });
        for (key, value) in given.chain(features) {
            *key.split('.').fold(&mut settings, |table, name| {
                if !table.is_object() {
                    *table = Map::new().into();
                }
                &mut table[name]
            }) = value;
        }
        settings
    }

    /// The command line without the `-c` options that set one of these tables or keys.
    pub fn without_settings(&self, keys: &[&str]) -> Vec<&OsString> {
        let is_dropped = |option: &&CliOption| {
            option
                .setting()
                .is_some_and(|(key, _)| key.split('.').take(1).any(|it| keys.contains(&it)))
        };
        let dropped: Vec<_> =
            self.options.iter().filter(is_dropped).flat_map(|it| it.span.clone()).collect();
        let kept = self.all.iter().enumerate().filter(|(index, _)| !dropped.contains(index));
        kept.map(|(_, arg)| arg).collect()
    }
}

impl CliOption {
    fn setting(&self) -> Option<(&str, &str)> {
        let (key, value) =
            self.value.as_ref().filter(|_| self.name == "--config")?.split_once('=')?;
        Some((key.trim(), value))
    }
}

/// An option's long name, and the value that is joined to it. `None` for a word.
fn split_option(arg: &str) -> Option<(&str, Option<&str>)> {
    if arg.starts_with("--") {
        return Some(arg.split_once('=').map_or((arg, None), |(name, value)| (name, Some(value))));
    }
    let (short, rest) = arg.split_at_checked(2).filter(|_| arg.starts_with('-'))?;
    let name = SHORT.iter().find(|(it, _)| *it == short).map_or(short, |(_, long)| long);
    Some((name, (!rest.is_empty()).then(|| rest.strip_prefix('=').unwrap_or(rest))))
}

// These lists are of Codex 0.177.4.
const SESSIONS: [&str; 8] =
    ["agents", "app-server", "e", "exec", "fork", "remote-control", "resume", "review"];
const STANDALONE: [&str; 23] = [
    "a",
    "app",
    "apply",
    "archive",
    "cloud",
    "completion",
    "debug",
    "delete",
    "doctor",
    "exec-server",
    "execpolicy",
    "features",
    "help",
    "login",
    "logout",
    "mcp",
    "migrate-nfs-db",
    "migrate-rollouts",
    "plugin",
    "queue",
    "sandbox",
    "unarchive",
    "update",
];
const SHORT: [(&str, &str); 10] = [
    ("-a", "--ask-for-approval"),
    ("-C", "--cd"),
    ("-c", "--config"),
    ("-h", "--help"),
    ("-i", "--image"),
    ("-m", "--model"),
    ("-o", "--output-last-message"),
    ("-p", "--profile"),
    ("-s", "--sandbox"),
    ("-V", "--version"),
];
const WITH_VALUE: [&str; 31] = [
    "--add-dir",
    "--ask-for-approval",
    "--base",
    "--cd",
    "--cloud-skills-snapshot",
    "--code-mode-host",
    "--color",
    "--commit",
    "--config",
    "--cyber-access-program",
    "--disable",
    "--enable",
    "--env",
    "--image",
    "--listen",
    "--local-provider",
    "--model",
    "--output-last-message",
    "--output-schema",
    "--profile",
    "--remote",
    "--remote-auth-token-env",
    "--sandbox",
    "--thread-source",
    "--title",
    "--ws-audience",
    "--ws-auth",
    "--ws-issuer",
    "--ws-shared-secret-file",
    "--ws-token-file",
    "--ws-token-sha256",
];

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(line: &str) -> Arguments {
        Arguments::parse(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn only_a_word_in_its_place_is_a_subcommand() {
        for (line, intent) in [
            ("-c a=1 login", Intent::Standalone),
            ("app-server daemon stop", Intent::Standalone),
            ("app-server --listen stdio://", Intent::Session),
            ("-m login", Intent::Session),
            ("-i a.png update", Intent::Session),
            ("exec login", Intent::Session),
            ("-- login --help", Intent::Session),
            ("exec resume -h", Intent::Help),
        ] {
            assert_eq!(parse(line).intent(), intent, "{line}");
        }
    }

    #[test]
    fn settings_are_read_and_dropped_in_each_spelling() {
        let args = parse("-ca.b=1 exec --config=hooks.Stop=[] -c=u=http://x -c a.c='s' -- -c z=1");
        let all = json!({ "a": { "b": 1, "c": "s" }, "hooks": { "Stop": [] }, "u": "http://x" });
        assert_eq!(args.settings(), all);
        assert_eq!(
            args.without_settings(&["a", "hooks", "z"]),
            ["exec", "-c=u=http://x", "--", "-c", "z=1"]
        );
        let args = parse("--disable hooks -c features.hooks=true");
        assert_eq!(args.settings(), json!({ "features": { "hooks": false } }));
    }
}

//! A service as its manager reads it: a systemd unit, or a launchd property list.

use plist::{Dictionary, Value};

use super::{Manager, Service};

impl Service {
    /// `system` is for a service that starts at boot, and not at login.
    pub fn definition(&self, manager: Manager, system: bool) -> String {
        match manager {
            Manager::Launchd => self.plist(),
            Manager::Systemd => self.unit(system),
        }
    }

    fn unit(&self, system: bool) -> String {
        let command = |args: &[String]| {
            let args = args.iter().map(|arg| quoted(&arg.replace('$', "$$")));
            let words: Vec<_> =
                [quoted(&self.program.to_string_lossy())].into_iter().chain(args).collect();
            words.join(" ")
        };
        let mut lines = vec![
            format!("[Unit]\nDescription={}\nStartLimitIntervalSec=0\n", self.description),
            format!("[Service]\nExecStart={}", command(&self.args)),
        ];
        if !self.after_end.is_empty() {
            lines.push(format!("ExecStopPost={}", command(&self.after_end)));
        }
        for (name, value) in &self.env {
            lines.push(format!("Environment={}", quoted(&format!("{name}={value}"))));
        }
        lines.push(format!(
            "Restart=on-failure\nRestartSec=1\nKillMode=mixed\nTimeoutStopSec={STOP_SECONDS}\n"
        ));
        let target = if system { "multi-user" } else { "default" };
        lines.push(format!("[Install]\nWantedBy={target}.target\n"));
        lines.join("\n")
    }

    fn plist(&self) -> String {
        let program = self.program.to_string_lossy().into_owned();
        let words = [&program].into_iter().chain(&self.args).map(|word| word.as_str().into());
        let env: Dictionary = self.env.iter().cloned().collect();
        let job = Dictionary::from_iter([
            ("Label", Value::from(Manager::Launchd.label(&self.name))),
            ("ProgramArguments", Value::Array(words.collect())),
            ("EnvironmentVariables", env.into()),
            ("RunAtLoad", true.into()),
            ("KeepAlive", Dictionary::from_iter([("SuccessfulExit", false)]).into()),
            ("ThrottleInterval", 1.into()),
            ("ExitTimeOut", STOP_SECONDS.into()),
            // Any other type has its processor time and its disk throttled.
            ("ProcessType", "Interactive".into()),
        ]);
        let mut xml = Vec::new();
        Value::from(job).to_writer_xml(&mut xml).expect("memory takes every write");
        format!("{}\n", String::from_utf8_lossy(&xml))
    }
}

/// One word of a unit file, in which nothing is expanded.
fn quoted(word: &str) -> String {
    let escapes = [("\\", "\\\\"), ("\"", "\\\""), ("\n", "\\n"), ("%", "%%")];
    let word = escapes.iter().fold(word.to_owned(), |word, (from, to)| word.replace(from, to));
    format!("\"{word}\"")
}

const STOP_SECONDS: u32 = 30;

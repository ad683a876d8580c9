//! Steps that change the computer. As one shell script they can be shown before they are taken,
//! and those that need root ask for it once.

use std::fmt;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

#[derive(Clone, Debug, Default)]
pub struct Script(Vec<String>);

impl Script {
    /// A command whose failure ends the script.
    pub fn step(self, words: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.line(joined(words))
    }

    /// A command that may fail.
    pub fn attempt(self, words: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.line(format!("{} >/dev/null 2>&1 || true", joined(words)))
    }

    /// A command that is tried again for half a minute.
    pub fn insist(self, words: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let command = joined(words);
        self.line(format!(
            "n=0; until {command} 2>/dev/null; do n=$((n + 1)); sleep 1; \
             if [ $n = 30 ]; then {command}; break; fi; done"
        ))
    }

    /// Replaces a file in one step. Everyone may read it.
    pub fn write(self, path: &Path, text: &str) -> Self {
        let folder = path.parent().unwrap_or(path).to_string_lossy();
        let (path, draft) = (path.to_string_lossy(), format!("{}.new", path.display()));
        self.step(["mkdir", "-p", &folder])
            .line(format!("printf %s {} >{}", joined([text]), joined([&draft])))
            .step(["mv", "-f", &draft, &path])
    }

    /// Removes a file, and what an interrupted write of it has left.
    pub fn remove(self, path: &Path) -> Self {
        self.step(["rm", "-f", &path.to_string_lossy(), &format!("{}.new", path.display())])
    }

    pub fn then(mut self, next: Self) -> Self {
        self.0.extend(next.0);
        self
    }

    pub fn run(&self) -> io::Result<()> {
        self.run_with(Command::new(SHELL), "")
    }

    /// Through `sudo`, which may ask for a password. Only the system's own programs are found.
    pub fn run_as_root(&self) -> io::Result<()> {
        let mut command = Command::new(SHELL);
        if !nix::unistd::geteuid().is_root() {
            command = Command::new("sudo");
            command.arg(SHELL);
        }
        self.run_with(command, "export PATH=/usr/sbin:/usr/bin:/sbin:/bin\n")
    }

    pub(super) fn line(mut self, line: String) -> Self {
        self.0.push(line);
        self
    }

    fn run_with(&self, mut shell: Command, preamble: &str) -> io::Result<()> {
        shell.arg("-ec").arg(format!("{preamble}umask 022\n{self}"));
        let program = shell.get_program().display().to_string();
        let output = shell.current_dir("/").stdout(Stdio::null()).output();
        let output =
            output.map_err(|error| io::Error::other(format!("cannot run {program}: {error}")))?;
        match (output.status.success(), String::from_utf8_lossy(&output.stderr).trim()) {
            (true, _) => Ok(()),
            (false, "") => Err(io::Error::other(format!("a step ended with {}", output.status))),
            (false, complaint) => Err(io::Error::other(complaint.to_owned())),
        }
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("\n"))
    }
}

pub(super) fn joined(words: impl IntoIterator<Item: AsRef<str>>) -> String {
    let words: Vec<_> = words.into_iter().collect();
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter.join(words.iter().map(AsRef::as_ref)).expect("only a NUL is ever refused")
}

const SHELL: &str = "/bin/sh";

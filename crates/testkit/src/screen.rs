//! A real client in a terminal.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::{Home, Ran, eventually};

/// An interactive session, in a tmux server of its own.
pub struct Screen {
    socket: PathBuf,
}

impl Screen {
    /// Starts Claude Code, and waits for its prompt.
    pub fn start(home: &Home, command: &Command) -> Self {
        Self::start_until(home, command, " mode on")
    }

    /// The same for Codex.
    pub fn start_codex(home: &Home, command: &Command) -> Self {
        Self::start_until(home, command, "? for shortcuts")
    }

    /// Starts any program, and waits until it shows `ready`.
    pub fn start_until(home: &Home, command: &Command, ready: &str) -> Self {
        let screen = Self { socket: home.root.join(format!("tmux-{}", fastrand::u32(..))) };
        let variables = command
            .get_envs()
            .filter_map(|(name, value)| Some(format!("{}={}", name.display(), value?.display())));
        let program = [command.get_program()].into_iter().chain(command.get_args());
        let words: Vec<_> =
            variables.chain(program.map(|word| word.display().to_string())).collect();
        let words = shlex::try_join(words.iter().map(String::as_str)).unwrap();
        let line =
            format!("env -i TERM=xterm-256color LANG=C.UTF-8 {words}; echo exited with $?; read _");
        let folder = command.get_current_dir().unwrap().to_str().unwrap();
        screen.tmux(&["-u", "new", "-d", "-x", "150", "-y", "60", "-c", folder, &line]);
        screen.wait_for(ready);
        screen
    }

    pub fn type_line(&self, text: &str) {
        self.tmux(&["send-keys", "-l", text]);
        // An Enter that comes at once is taken for part of a paste.
        std::thread::sleep(Duration::from_millis(700));
        self.press("Enter");
    }

    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    /// The screen and its scrollback.
    pub fn text(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J", "-S", "-2000"])
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        eventually(text, || {
            let shown = self.text();
            assert!(
                shown.contains(text) || !shown.contains("\nexited with "),
                "it ended before {text}"
            );
            shown.contains(text)
        });
        self.text()
    }

    fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = Command::new("tmux");
        Ran::of(tmux.args(["-f", "/dev/null", "-S"]).arg(&self.socket).args(args), "").stdout
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the screen\n{}", self.text());
        }
        self.tmux(&["kill-server"]);
    }
}

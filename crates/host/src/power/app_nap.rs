//! App Nap, with which macOS throttles a terminal whose windows nobody can see.

use anyhow::Result;

use crate::program::ask;

/// A terminal that the user has run, and that may nap.
pub struct Terminal {
    pub id: &'static str,
    /// Napping is allowed in so many words, and not just by default.
    explicit: bool,
}

pub async fn napping_terminals() -> Vec<Terminal> {
    let mut napping = Vec::new();
    for id in TERMINALS {
        // `defaults` fails for a key or a domain that does not exist.
        match ask("defaults", &["read", id, KEY]).await {
            Ok(value) if matches!(value.trim(), "1" | "YES" | "true") => {}
            Ok(_) => napping.push(Terminal { id, explicit: true }),
            Err(_) if ask("defaults", &["read", id]).await.is_ok() => {
                napping.push(Terminal { id, explicit: false })
            }
            Err(_) => {}
        }
    }
    napping
}

impl Terminal {
    /// It applies from the terminal's next launch.
    pub async fn stop_napping(&self) -> Result<()> {
        ask("defaults", &["write", self.id, KEY, "-bool", "YES"]).await.map(drop)
    }

    /// The command that brings back the present value.
    pub fn undo(&self) -> Vec<String> {
        let words: &[&str] = match self.explicit {
            true => &["defaults", "write", self.id, KEY, "-bool", "NO"],
            false => &["defaults", "delete", self.id, KEY],
        };
        words.iter().map(ToString::to_string).collect()
    }
}

const KEY: &str = "NSAppSleepDisabled";
const TERMINALS: [&str; 7] = [
    "com.mitchellh.ghostty",
    "com.apple.Terminal",
    "com.googlecode.iterm2",
    "net.kovidgoyal.kitty",
    "org.alacritty",
    "com.github.wez.wezterm",
    "dev.warp.Warp-Stable",
];

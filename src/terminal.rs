//! Writing to the terminal, and asking there.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anyhow::ensure;
use config::units::Dollars;

/// Prints a line of data. Control characters are replaced, since conversations hold any bytes and
/// a terminal would obey them.
pub fn say(text: impl Display) -> io::Result<()> {
    let text = text.to_string().replace("\r\n", "\n");
    let text = text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}");
    writeln!(io::stdout(), "{text}")
}

/// Fails unless the user agrees, or has done so with `--yes`.
pub fn confirm(question: &str, yes: bool) -> anyhow::Result<()> {
    if !yes {
        ensure!(io::stdin().is_terminal(), "there is no terminal to ask on: add --yes to go on");
        let agreed = dialoguer::Confirm::new().with_prompt(question).default(false).interact()?;
        ensure!(agreed, "stopped, and nothing was changed");
    }
    Ok(())
}

/// `saved $1.50 (15.0%)` or `lost $0.25 (2.5%)`.
pub fn saving(with: f64, without: f64) -> String {
    let verb = if with > without + 1e-9 { "lost" } else { "saved" };
    let difference = (without - with).abs();
    let percent = 100.0 * difference / without;
    if difference < 0.005 && (without <= 0.0 || percent < 0.05) {
        "saved nothing".into()
    } else if without <= 0.0 {
        format!("{verb} {}", Dollars(difference))
    } else if difference < 0.005 {
        format!("{verb} less than a cent ({percent:.1}%)")
    } else {
        format!("{verb} {} ({percent:.1}%)", Dollars(difference))
    }
}

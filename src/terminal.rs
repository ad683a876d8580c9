//! Writing to the terminal.

use std::fmt::Display;
use std::io::{self, Write};

/// Prints a line of data. Control characters are replaced, since conversations hold any bytes and
/// a terminal would obey them.
pub fn say(text: impl Display) -> io::Result<()> {
    let text = text.to_string().replace("\r\n", "\n");
    let text = text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}");
    writeln!(io::stdout(), "{text}")
}

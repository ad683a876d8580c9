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

/// `$1.50` or `-$0.25`.
pub fn money(dollars: f64) -> String {
    format!("{}${:.2}", if dollars <= -0.005 { "-" } else { "" }, dollars.abs())
}

/// `saved $1.50 (15.0%)` or `lost $0.25 (2.5%)`.
pub fn saving(with: f64, without: f64) -> String {
    let verb = if with > without + 1e-9 { "lost" } else { "saved" };
    let difference = (without - with).abs();
    match without > 0.0 {
        true => format!("{verb} {} ({:.1}%)", money(difference), 100.0 * difference / without),
        false => format!("{verb} {}", money(difference)),
    }
}

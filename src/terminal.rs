//! Writing to the terminal, and asking there. Data goes to standard output, all else to standard
//! error. Quantities are written by [`config::units`].

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anyhow::ensure;
use config::files::without_error_numbers;
use config::units::Dollars;
use unicode_width::UnicodeWidthStr;

/// Prints a line of data.
pub fn say(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", lines(&text.to_string()))
}

pub fn warn(problem: impl Display) {
    complain("warning", problem);
}

/// Prints a problem after a word such as `error`.
pub fn complain(word: &str, problem: impl Display) {
    _ = writeln!(io::stderr(), "{word}: {}", lines(&without_error_numbers(&problem.to_string())));
}

/// Text on one line with its control characters replaced, since conversations, ids and paths hold
/// any bytes and a terminal would obey them.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// Rows in columns, each as wide as its widest cell. The first `text_columns` are aligned left, and
/// the rest, which hold figures, right. A column that has only a heading is left out.
pub fn table(rows: &[Vec<String>], text_columns: usize) -> String {
    let cell = |row: &Vec<String>, column: usize| printable(row.get(column).map_or("", |it| it));
    let columns = 0..rows.iter().map(Vec::len).max().unwrap_or(0);
    let widths: Vec<_> = columns
        .filter(|column| rows.iter().skip(1).any(|row| !cell(row, *column).is_empty()))
        .map(|column| (column, rows.iter().map(|row| cell(row, column).width()).max().unwrap_or(0)))
        .collect();
    let line = |row| {
        let cells = widths.iter().map(|&(column, width)| {
            let text = cell(row, column);
            let padding = " ".repeat(width - text.width());
            if column < text_columns { text + &padding } else { padding + &text }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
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

/// [`printable`], with line breaks and tabs kept.
fn lines(text: &str) -> String {
    let text = text.replace("\r\n", "\n");
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}

//! The errors of serde and the TOML parser, in words for the user. They come only as text.

use crate::Settings;
use crate::names::flatten;

/// Words the parser's error about text that is not TOML.
pub fn syntax(message: &str) -> String {
    let remedy = SYNTAX.iter().find(|(sign, _)| message.contains(sign)).map(|(_, remedy)| *remedy);
    remedy.unwrap_or(NOT_A_LINE).to_owned()
}

/// Words the error about a refused name or value. `written` is that value as it stands in the file.
pub fn meaning(message: &str, written: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let value = match written.trim() {
        text if text.contains('\n') || text.is_empty() => "this".to_owned(),
        text => format!("`{}`", text.trim_matches('"')),
    };
    match quoted.next() {
        Some(given) if message.starts_with("unknown field") => unknown_setting(given, quoted),
        Some(_) if message.starts_with("unknown variant") => {
            let choices = message.rsplit_once("expected").map_or("", |(_, choices)| choices);
            let choices: Vec<_> = choices.split('`').skip(1).step_by(2).collect();
            format!("{value} is not one of: {}", choices.join(", "))
        }
        Some(name) if message.starts_with("missing field") => format!("`{name}` is missing here"),
        _ if message.starts_with("invalid ") => match message.rsplit_once(", expected ") {
            Some((_, expected)) => mismatch(&value, written, expected),
            None => message.to_owned(),
        },
        // Our own words.
        _ => message.to_owned(),
    }
}

/// Names the nearest of `beside`, or a setting of that name in another section.
pub(crate) fn unknown_setting<'a>(given: &str, beside: impl Iterator<Item = &'a str>) -> String {
    let everywhere = flatten(&Settings::default());
    let likeness = |name: &str| {
        let leaf = name.rsplit('.').next().unwrap_or(name);
        strsim::normalized_damerau_levenshtein(given, name)
            .max(strsim::normalized_damerau_levenshtein(given, leaf) - 0.01)
    };
    let nearest = (everywhere.into_iter().map(|(name, _)| name))
        .chain(beside.map(str::to_owned))
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        .unwrap_or_default();
    format!("unknown setting `{given}`; did you mean `{nearest}`?")
}

/// Whether a keyword was expected, and something other than text was found.
pub fn wants_keyword(message: &str) -> bool {
    message.starts_with("wanted ")
}

fn mismatch(value: &str, written: &str, expected: &str) -> String {
    let is_number = matches!(expected, "f32" | "f64" | "u8" | "u16" | "u32" | "u64" | "usize");
    let inside = written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or("");
    if (is_number && inside.parse::<u32>().is_ok())
        || (expected == "a boolean" && inside.parse::<bool>().is_ok())
    {
        return format!("write {inside} without the quotes");
    }
    let wanted = match expected {
        "a boolean" => "true or false",
        "f32" | "f64" => "a number, such as 2.5",
        "u8" => "a whole number from 0 to 255",
        _ if is_number => "a whole number, such as 3",
        "a sequence" => "a list, such as [\"one\", \"two\"]",
        _ if expected.contains("string") => "text in quotes",
        _ => return "this is a section, and takes no value: set one of the settings in it".into(),
    };
    format!("{value} does not fit here: write {wanted}")
}

/// A part of the parser's message, and what to do about it.
const SYNTAX: [(&str, &str); 9] = [
    ("duplicate key", "this is set twice: keep one of the two"),
    ("cannot extend", "this is set twice: keep one of the two"),
    ("must be quoted", "text must be quoted, as in name = \"400k\""),
    ("escape", "a backslash in double quotes starts an escape: double it, or use single quotes"),
    ("inline table", "this `{` needs settings that are separated by commas, and a closing `}`"),
    ("array", "a list needs commas between its entries, and a closing `]`"),
    ("table", "a section is written as [name], on a line of its own"),
    ("string", "text needs a plain quote at each end, on one line"),
    ("number", "this is not a number: write one such as 2.5, or put the text in quotes"),
];
const NOT_A_LINE: &str =
    "this cannot be read: write one name = value on each line, with text in quotes";

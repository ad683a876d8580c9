//! What a tool call is about: its file, command or query.

use super::text;

/// From the start of a call's body, which has a line for each argument. A call whose one argument
/// is free text, such as a script that calls other tools, has `input: ` and then that text.
pub fn subject(body: &str) -> Option<String> {
    let argument =
        |name: &&str| body.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    let input = body.strip_prefix("input: ");
    let subject = (input.and_then(in_script))
        .or_else(|| NAMES.iter().find_map(argument).map(str::to_owned))
        .or_else(|| input?.lines().map(str::trim).find(|line| !line.is_empty()).map(Into::into))?;
    let (head, rest) = text::split(&subject, MAX_CHARS);
    Some(if rest.is_empty() { head.to_owned() } else { format!("{head}…") })
}

/// The first command that a script runs, or else the file that it patches, or else the first tool
/// that it calls, with that one's subject.
fn in_script(script: &str) -> Option<String> {
    if let Some(command) = property(script, "cmd") {
        return Some(command);
    }
    let patched = script.split("*** ").skip(1).find_map(|rest| {
        let (verb, file) = rest.split_once(" File: ")?;
        ["Add", "Update", "Delete"].contains(&verb).then(|| first_line(file, '\n'))
    });
    let tool = script.split("tools.").skip(1).find_map(|rest| {
        let name = rest.split_once('(')?.0;
        name.chars().all(is_in_name).then(|| name.to_owned())
    });
    let subject = patched.or_else(|| NAMES.iter().find_map(|name| property(script, name)));
    [tool, subject].into_iter().flatten().reduce(|tool, subject| format!("{tool} {subject}"))
}

/// The string that JavaScript or JSON gives to a property of this name.
fn property(script: &str, name: &str) -> Option<String> {
    script.match_indices(name).find_map(|(at, _)| {
        if script[..at].ends_with(is_in_name) {
            return None;
        }
        let rest = script[at + name.len()..].trim_start_matches(QUOTES).trim_start();
        let mut value = rest.strip_prefix(':')?.trim_start().chars();
        let quote = value.next().filter(|quote| QUOTES.contains(quote))?;
        Some(first_line(value.as_str(), quote)).filter(|line| !line.is_empty())
    })
}

/// Of a string literal that has been opened, without its escapes.
fn first_line(literal: &str, quote: char) -> String {
    let (mut characters, mut line) = (literal.trim_start().chars(), String::new());
    while let Some(character) = characters.next().filter(|it| *it != quote && *it != '\n') {
        line.push(match character {
            '\\' => match characters.next() {
                Some('n') | None => break,
                Some('t') => '\t',
                Some(escaped) => escaped,
            },
            plain => plain,
        });
    }
    line
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

const NAMES: [&str; 8] =
    ["file_path", "notebook_path", "command", "url", "pattern", "path", "query", "description"];
const QUOTES: [char; 3] = ['"', '\'', '`'];
const MAX_CHARS: usize = 160;

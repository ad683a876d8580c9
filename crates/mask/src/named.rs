//! Values under a name that contains key, secret, token, pass or pwd: in an environment, a settings
//! file, code, an option or a sentence.
//!
//! Such names are everywhere in a programmer's prose. So the less a name and its syntax say, the
//! more the value must look like a secret.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use crate::pattern::{Patterns, span};
use crate::value;

/// What a name says of its value.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Name {
    /// `DB_PWD`, `passphrase`: a person may have chosen it.
    Password,
    /// `API_KEY`, `clientSecret`: a program has made it.
    Credential,
    /// `key`, `cache_key`, `token_hash`: it is mostly no secret.
    Ambiguous,
    /// `passed`, `keyboard`, `KEY_ID`: the keyword is a coincidence, or the value only names a secret.
    Incidental,
}

/// How a value is joined to its name.
#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    /// `NAME=value`, `--name value`, `name: "value"`, `<name>value`: the value is data.
    Literal,
    /// `name: value`, `name = value`, `name is value`: it may be code or prose.
    Loose,
    /// `name value`.
    Adjacent,
}

pub fn has_keyword(text: &str) -> bool {
    KEYWORDS.is_match(text)
}

pub fn find(patterns: &mut Patterns, text: &str, found: &mut Vec<Range<usize>>) {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let mut end = 0;
    for keyword in KEYWORDS.find_iter(text) {
        if keyword.start() < end {
            continue;
        }
        let start = text[..keyword.start()].trim_end_matches(is_in_name).len();
        end = text.len() - text[keyword.end()..].trim_start_matches(is_in_name).len();
        let (name, rest) = (&text[start..end], &text[end..]);
        // The limit keeps the work linear in a line that is one long chain of names.
        let rest = &rest[..rest.floor_char_boundary(MAX_VALUE_BYTES)];
        let Some(groups) = patterns.get(VALUE).captures(rest.as_bytes()) else { continue };
        let quoted = groups.name("double").or(groups.name("single"));
        let Some(place) = quoted.or(groups.name("code")).or(groups.name("bare")) else { continue };
        let place = span(rest, place);
        let mut candidate = &rest[place.clone()];
        if groups.name("bare").is_some() {
            candidate = without_trailing_syntax(candidate);
        }

        let after = rest[place.start + candidate.len()..].lines().next().unwrap_or_default();
        // `<token>@host` is a placeholder, and in `'token: ' + x` the quote closes a string.
        if (rest.starts_with('>') && !after.starts_with("</")) || candidate.starts_with(' ') {
            continue;
        }

        let is_option = name.starts_with('-');
        let is_adjacent = groups.name("space").is_some();
        let is_sql = name == "PASSWORD" && groups.name("single").is_some();
        let before = &text[text.floor_char_boundary(start.saturating_sub(MAX_INDENT_BYTES))..start];
        let is_yaml = groups.name("colon").is_some() && is_line_start(before) && after.is_empty();
        let syntax = if is_adjacent && !is_sql && !(is_option && quoted.is_some()) {
            if is_option { Syntax::Loose } else { Syntax::Adjacent }
        } else if quoted.is_some() || groups.name("tight").is_some() {
            Syntax::Literal
        } else {
            Syntax::Loose
        };
        let kind = classify(name, before, syntax);
        // A plain word is a password only where nothing else can be meant.
        let ends_statement = groups.name("is").is_some()
            && (after.is_empty() || after.starts_with(['.', ',', ';', ')']))
            && !value::is_predicate(candidate);
        let stands_alone = is_yaml || is_option || ends_statement || groups.name("code").is_some();
        let is_assigned = groups.name("sign").or(groups.name("tight")).is_some();
        if is_secret(kind, syntax, stands_alone, candidate)
            || (is_assigned && kind != Name::Incidental && is_assigned_secret(name, candidate))
        {
            let start = end + place.start;
            end = start + candidate.len();
            if place.end == rest.len() && after.is_empty() {
                // The value may go on past the limit.
                end =
                    text.len() - text[end..].trim_start_matches(|c: char| !c.is_whitespace()).len();
            }
            found.push(start..end);
        }
    }
}

fn is_secret(name: Name, syntax: Syntax, stands_alone: bool, candidate: &str) -> bool {
    if value::is_placeholder(candidate) || value::is_code(candidate) {
        return false;
    }
    let is_variable = is_variable(candidate);
    let is_chosen = candidate.len() >= 4 && !is_variable && !value::is_common_word(candidate);
    let is_id = value::is_commit(candidate) || value::is_uuid(candidate);
    let is_generated = value::is_generated(candidate) || value::is_long_hex(candidate);
    match (name, syntax) {
        (Name::Password, Syntax::Literal) => !is_variable && !value::is_common_word(candidate),
        (Name::Password, Syntax::Loose) if stands_alone => is_chosen,
        (Name::Password, Syntax::Loose) => {
            is_generated || (is_chosen && !value::is_plain(candidate))
        }
        (Name::Password, Syntax::Adjacent) => is_chosen && value::is_distinctive(candidate),
        (Name::Credential, Syntax::Literal) => {
            is_generated
                || (is_chosen && candidate.len() >= 6 && !value::is_small_number(candidate))
        }
        (Name::Credential, Syntax::Loose) => {
            is_generated || is_id || (is_chosen && value::is_distinctive(candidate))
        }
        (Name::Credential, Syntax::Adjacent) => is_generated || value::is_uuid(candidate),
        (Name::Ambiguous, Syntax::Literal) => is_generated,
        (Name::Ambiguous, Syntax::Loose) => is_generated && !is_id,
        (Name::Ambiguous, Syntax::Adjacent) | (Name::Incidental, Syntax::Literal) => {
            is_generated && !is_id && value::is_distinctive(candidate)
        }
        (Name::Incidental, _) => false,
    }
}

/// Under a name that ends in password or secret, any value is one, unless it is a reference or a type.
fn is_assigned_secret(name: &str, candidate: &str) -> bool {
    let words = split_words(name);
    let (joined, is_upper_case) = (words.concat(), !name.contains(char::is_lowercase));
    let is_named = SECRET_NAMES.iter().any(|end| joined.ends_with(end))
        || (is_upper_case && name.ends_with("_PASS"));
    // An environment's values are data, whatever words they have, unless they name another variable.
    let is_reference =
        is_variable(candidate) && (!is_upper_case || !candidate.contains(char::is_lowercase));
    // "Password: unchanged"
    let is_remark = words.len() == 1 && !is_upper_case && value::is_predicate(candidate);
    is_named
        && candidate.len() >= 4
        && !(is_reference || is_remark)
        && !(value::is_placeholder(candidate) || value::is_code(candidate))
        && !value::is_common_word(candidate.trim_start_matches(['&', '*']))
}

/// `token=access_token` and `password: hashedPassword` refer to a secret, and `mysecretpassword` is one.
fn is_variable(candidate: &str) -> bool {
    let is_one_name = |word: &str| {
        let word = word.strip_suffix('s').filter(|_| word != "pass").unwrap_or(word);
        let stem =
            KEY_KINDS.iter().filter_map(|kind| word.strip_prefix(kind)).min_by_key(|it| it.len());
        [word]
            .into_iter()
            .chain(stem)
            .any(|it| KEYWORD_LIST.contains(&it) || SECRET_NAMES.contains(&it))
    };
    value::is_identifier(candidate)
        && has_keyword(candidate)
        && match &split_words(candidate)[..] {
            [word] => is_one_name(word),
            _ => true,
        }
}

/// `before` ends with the word before the name, as in "API key".
fn classify(name: &str, before: &str, syntax: Syntax) -> Name {
    let words = split_words(name);
    let joined = words.concat();
    let last = words.last().map_or("", String::as_str);
    let ends_with = |ends: &[&str]| ends.iter().any(|end| last.ends_with(end));
    let has_word = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
    let is_variable = !name.contains(|c: char| c.is_ascii_lowercase());
    if DESCRIPTORS.contains(&last) || has_word(&["public", "pub"]) {
        return Name::Incidental;
    }
    // "The tests pass: …" and "second pass = …" are no passwords.
    let is_pass = (has_word(&["pass"]) || ends_with(&["pass"]))
        && !ends_with(&["bypass", "compass"])
        && (syntax == Syntax::Literal || (joined != "pass" && syntax == Syntax::Loose));
    if is_pass
        || ["passw", "passphrase", "passcode", "pwd"].iter().any(|word| joined.contains(word))
    {
        return Name::Password;
    }
    let earlier = before.trim_end_matches([' ', '.']).rsplit(|c: char| !c.is_alphabetic()).next();
    let qualified = format!("{}{joined}", earlier.unwrap_or_default().to_lowercase());
    let is_key = has_word(&["key"]) || ends_with(&["key"]);
    let is_secret_key = is_key
        && ((is_variable && words.len() > 1)
            || KEY_KINDS.iter().any(|kind| qualified.contains(&format!("{kind}key"))));
    if is_secret_key || joined.contains("secret") || ends_with(&["token", "credential"]) {
        Name::Credential
    } else if is_key || has_word(&["keys", "token", "tokens", "credentials", "auth"]) {
        Name::Ambiguous
    } else {
        Name::Incidental
    }
}

/// The lower-case words of a name in snake, kebab or camel case, without digits.
fn split_words(name: &str) -> Vec<String> {
    let (mut words, mut previous) = (Vec::<String>::new(), '_');
    for c in name.chars() {
        if c.is_ascii_alphabetic() {
            let continues = previous.is_ascii_uppercase()
                || (previous.is_ascii_lowercase() && c.is_ascii_lowercase());
            match words.last_mut() {
                Some(word) if continues => word.push(c.to_ascii_lowercase()),
                _ => words.push(c.to_ascii_lowercase().into()),
            }
        }
        previous = c;
    }
    words
}

/// Drops what ends a sentence, a statement or a URL's parameter.
fn without_trailing_syntax(candidate: &str) -> &str {
    let starts_parameter = |(at, _): &(usize, &str)| {
        let rest =
            candidate[at + 1..].trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        rest.starts_with('=')
    };
    let next = candidate.match_indices(['&', ';', ',']).find(starts_parameter);
    let candidate = &candidate[..next.map_or(candidate.len(), |(at, _)| at)];
    let candidate = candidate.split("</").next().unwrap_or(candidate);
    candidate.trim_end_matches(['.', ',', ';', ':', ')', ']', '}', '*', '?', '\\'])
}

fn is_line_start(before: &str) -> bool {
    before.rsplit('\n').next().is_some_and(|line| line.trim_matches([' ', '\t', '-']).is_empty())
}

/// What follows a name: its closing quote or emphasis, the joint, and the value.
pub const VALUE: &str = r#"(?x) \A (?: \\?["'] | [`*\]] ){0,3}
    (?: (?<tight> = | > )
      | [\ \t]* (?: (?<sign> := | => | \?= | = | (?<colon> : ) ) | \| ) \**[\ \t]*
      | (?: \ (?:for|of)\ \S+(?:\ \S+){0,2}? )? \ (?: (?<is> is ) | was | to ) (?: \ now | \ set\ to | \ changed\ to )? :?\ +
      | (?<space> [\ \t]+ ) \(? )
    \**
    (?: \\?" (?<double> (?:[^"\\\n]|\\[^"\n])+ ) | ' (?<single> [^'\n]+ ) | ` (?<code> [^`\n]+ ) `
      | (?<bare> [^\s"'`=>:|][^\s"'`]* ) )"#;

/// Last words of a name whose value is about a secret, and is not one.
const DESCRIPTORS: [&str; 24] = [
    "id", "ids", "name", "names", "path", "file", "dir", "url", "uri", "endpoint", "type", "count",
    "len", "length", "size", "ttl", "env", "var", "header", "field", "label", "error", "ref",
    "arn",
];
const KEY_KINDS: [&str; 15] = [
    "api",
    "access",
    "private",
    "priv",
    "sign",
    "signing",
    "auth",
    "encryption",
    "master",
    "license",
    "licence",
    "app",
    "account",
    "service",
    "hmac",
];

const SECRET_NAMES: [&str; 7] =
    ["password", "passwd", "passphrase", "passcode", "pwd", "secret", "secretkey"];
const KEYWORD_LIST: [&str; 7] = ["key", "secret", "token", "pass", "pwd", "credential", "auth"];

static KEYWORDS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let automaton = AhoCorasick::builder().ascii_case_insensitive(true).build(KEYWORD_LIST);
    automaton.expect("the keywords are few")
});

const MAX_VALUE_BYTES: usize = 1_024;
const MAX_INDENT_BYTES: usize = 64;

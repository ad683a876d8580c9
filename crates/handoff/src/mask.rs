//! Hiding whatever is shaped like a credential.

use std::process::Output;
use std::sync::LazyLock;

use regex::{Captures, Regex};

pub const MASKED: &str = "[masked]";

pub fn mask(text: &str) -> String {
    let text = SHAPES.iter().fold(text.to_owned(), |text, shape| {
        shape.replace_all(&text, format!("${{keep}}{MASKED}${{after}}")).into_owned()
    });
    let assigned = ASSIGNMENT.replace_all(&text, |found: &Captures| match is_secret(found) {
        true => format!("{}{MASKED}", &found["keep"]),
        false => found[0].to_owned(),
    });
    let opaque = OPAQUE.replace_all(&assigned, |found: &Captures| match looks_random(&found[0]) {
        true => MASKED.to_owned(),
        false => found[0].to_owned(),
    });
    opaque.into_owned()
}

/// The end of what a program that failed has said, as one masked line.
pub fn complaint(output: &Output) -> String {
    let said = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let line = mask(&said.join(" ")).split_whitespace().collect::<Vec<_>>().join(" ");
    match &line[line.ceil_char_boundary(line.len().saturating_sub(MAX_ERROR_CHARS))..] {
        "" => output.status.to_string(),
        end => end.to_owned(),
    }
}

/// Whether what follows a name like `password` is one, and not prose, code or a placeholder.
fn is_secret(found: &Captures) -> bool {
    let value = &found["value"];
    let refers = value.starts_with(['$', '<', '{', '[', '/', '~', '*', '%'])
        || ["(", "<", "::", "env."].iter().any(|code| value.contains(code));
    let quoted = found.name("quote").is_some();
    let is_literal = found["keep"].ends_with('=') || value.contains(|c: char| c.is_ascii_digit());
    let plausible = match found.name("password") {
        Some(_) => value.len() >= 4,
        None => value.len() >= 8 && value.contains(|c: char| c.is_alphabetic()),
    };
    !refers && (quoted || is_literal) && plausible
}

/// Hashes have one case, and names and paths change between kinds of character far less often.
fn looks_random(word: &str) -> bool {
    let kinds = [u8::is_ascii_lowercase, u8::is_ascii_uppercase, u8::is_ascii_digit];
    let kind = |byte: &u8| kinds.iter().position(|is| is(byte));
    let letters: Vec<_> = word.as_bytes().iter().filter_map(kind).collect();
    let changes = letters.windows(2).filter(|pair| pair[0] != pair[1]).count();
    let capitals = letters.iter().filter(|kind| **kind == 1).count();
    letters.contains(&0) && capitals * 4 > letters.len() && changes * 100 > letters.len() * 42
}

const MAX_ERROR_CHARS: usize = 300;

static SHAPES: LazyLock<[Regex; 6]> = LazyLock::new(|| {
    [
        r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.*?-----END [A-Z ]*-----|[\sA-Za-z0-9+/=]*[A-Za-z0-9+/=]{16})",
        r"(?x-u) \b (
            sk-(ant|proj|or|svcacct)-[\w-]{8,} | sk-[A-Za-z0-9]{20,} | [sr]k_(live|test)_\w{10,}
          | (gh[pousr]|github_pat|npm|hf|gsk|whsec|dop_v1|shpat|tgp_v1)_[A-Za-z0-9_-]*[A-Za-z0-9]{20,}
          | (glpat|xox[abeprs]|xapp|pypi)-[\w-]{20,} | (AKIA|ASIA)[A-Z0-9]{16} | AIza[\w-]{30,}
          | ya29\.[\w.-]{20,} | SG\.[\w-]{16,}\.[\w-]{16,} | AGE-SECRET-KEY-\w{20,}
          | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]* )",
        r"(?<keep>://[^\s/:@]*:)[^\s/$<{][^\s/]*(?<after>@)",
        r"(?<keep>hooks\.slack\.com/services/|discord(app)?\.com/api/webhooks/)[A-Za-z0-9/_-]+",
        r"(?i-u)(?<keep>\bauthorization:\s*(bearer|basic|token)\s+)[\w.~+/=-]{8,}",
        r"(?-u)(?<keep>\bBearer\s+)[\w.~+/=-]{20,}",
    ]
    .map(compile)
});

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r#"(?xi) (?<keep>
            ( (?<password> pass(word|wd|phrase) | [_-]pass )
            | secret | token | credentials? | (api|access|private|secret|signing|auth)[_\ -]?key )
            ["'`*]* ( \ *[:=]\** \ * | \ is\  ) ( (?<quote> ["'] ) | ` )? )
           (?<value> [^\s"'`]+ )"#,
    )
});

static OPAQUE: LazyLock<Regex> = LazyLock::new(|| compile(r"[A-Za-z0-9+/_-]{32,}={0,2}"));

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a constant pattern")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_masked() {
        // In two halves, so that no scanner takes this file for a leak.
        for (before, secret, after) in [
            ("key ", ["sk-ant", "-api03-abcdefgh_ijkl"], "."),
            ("", ["ghp", "_abcdefghijklmnopqrstuvwxyz0123456789"], ""),
            ("", ["AKIA", "ABCDEFGHIJKLMNOP"], " in prod"),
            ("", ["xoxb", "-1234567890-abcdefghijkl"], ""),
            ("", ["eyJhbGciOiJI", "UzI1NiJ9.eyJzdWIiOiIxIn0.abc"], ""),
            ("postgres://app:", ["p@ss", "word"], "@db/main"),
            ("-H 'Authorization: Basic ", ["dXNlcjpw", "YXNz"], "'"),
            ("export DB_PASSWORD=", ["hunter", "two"], " && run"),
            ("{\"api_key\": \"", ["abcdef", "ghijkl"], "\"}"),
            ("the password is `", ["hunter", "2"], "`"),
            ("**Token:** ", ["0123abcd", "4567ef89"], ""),
            ("then ", ["wJalrXUtnFEMI/K7MDEnG", "/bPxRfiCYzK3q9LmT0x"], " worked"),
            (
                "a\n",
                ["-----BEGIN RSA PRIVATE", " KEY-----\nabc\n-----END RSA PRIVATE KEY-----"],
                "\nb",
            ),
        ] {
            let text = [before, &secret.concat(), after].concat();
            assert_eq!(mask(&text), [before, MASKED, after].concat());
        }
    }

    #[test]
    fn what_a_handoff_needs_stays() {
        for text in [
            "commit 3f786850e387550fdab836ed7e6dc881de23001b, id 6f1dcffb-17b7-4404-983e-cc8e072919c4",
            "src/components/UserProfile/SettingsPanelV2/index.tsx and AbstractHttp2ConnectionHandlerBuilder",
            "the token is refreshed hourly; password: required; max_token=128000",
            "API_KEY=$API_KEY, token = read_token(), secret: process.env.SECRET_2",
            "https://example.com:8080/a@b, git@github.com:a/b.git, task-runner-configuration-loader",
            "npm_config_registry_url_for_the_mirror and hf_hub_download_with_retries_enabled",
        ] {
            assert_eq!(mask(text), text);
        }
    }
}

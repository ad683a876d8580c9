//! What a value looks like, apart from where it stands.

/// A stand-in for a secret, or a reference to one: `$TOKEN`, `<password>`, `***`, `~/.ssh/key`.
pub fn is_placeholder(value: &str) -> bool {
    let is_variable = value.strip_prefix('$').is_some_and(|name| {
        name.starts_with(['{', '('])
            || !name.contains(|c: char| c.is_ascii_lowercase())
            || is_identifier(name)
    });
    let is_path = ["/", "~/", "./", "../"].iter().any(|start| value.starts_with(start))
        && !value.contains(['+', '=']);
    is_variable
        || is_path
        || value.starts_with(['<', '{', '['])
        || (value.starts_with('%') && (value.len() == 2 || value.ends_with('%')))
        || value.trim_matches(|c: char| "xX*.…-_ ".contains(c)).is_empty()
        || value.starts_with("REDACTED")
}

/// An expression: `read_token()`, `Option<String>`, `process.env.SECRET_2`, `--flag`, a URL.
pub fn is_code(value: &str) -> bool {
    let value = value.trim_start_matches(['&', '*', '!', '(', '@']);
    let rest = value.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_.?".contains(c));
    let path = &value[..value.len() - rest.len()];
    let is_member = rest.trim_end_matches('!').is_empty()
        && path.contains('.')
        && path.split('.').all(|name| name.starts_with(char::is_alphabetic) && name.len() < 32)
        && !is_generated(path);
    let is_applied = ["(", "<", "[", "{", "::", "://"].iter().any(|next| rest.starts_with(next));
    value.starts_with("--") || is_member || (is_applied && !is_generated(path))
}

/// Letters and joints, with no digit.
pub fn is_identifier(value: &str) -> bool {
    value.chars().all(|c| c.is_ascii_alphabetic() || "_.".contains(c))
}

/// Words, with no digit or symbol.
pub fn is_plain(value: &str) -> bool {
    value.chars().all(|c| c.is_alphabetic() || "_-./ ".contains(c))
}

/// A type or a constant.
pub fn is_common_word(value: &str) -> bool {
    value.len() < 3 || COMMON_WORDS.iter().any(|word| word.eq_ignore_ascii_case(value))
}

/// It says something about a password, as in "the password is wrong".
pub fn is_predicate(word: &str) -> bool {
    PREDICATES.contains(&word) || ["ed", "ing", "ble"].iter().any(|end| word.ends_with(end))
}

pub fn is_small_number(value: &str) -> bool {
    value.len() < 10 && value.chars().all(|c| c.is_ascii_digit() || "_.,".contains(c))
}

/// It could hardly be a word of a sentence, a name in code or a version.
pub fn is_distinctive(value: &str) -> bool {
    value.len() >= 6
        && value.contains(char::is_alphabetic)
        && value.contains(|c: char| c.is_ascii_digit() || "!@#$%^&+".contains(c))
        && !is_technical_term(value)
}

/// It has a run of letters and digits that is no word: mixed in case, or long.
pub fn is_generated(value: &str) -> bool {
    let is_generated = |run: &str| {
        let has = |kind: fn(&u8) -> bool| run.as_bytes().iter().any(kind);
        let (lower, upper) = (has(u8::is_ascii_lowercase), has(u8::is_ascii_uppercase));
        if has(u8::is_ascii_digit) {
            (run.len() >= 7 && lower && upper) || (run.len() >= 13 && (lower || upper))
        } else {
            run.len() >= 10 && looks_random(run.as_bytes())
        }
    };
    !value.contains(char::is_whitespace)
        && !is_technical_term(value)
        && value.split(|c: char| !c.is_ascii_alphanumeric()).any(is_generated)
}

/// Hashes have one case, and names and paths change between kinds of character far less often.
pub fn looks_random(word: &[u8]) -> bool {
    let kinds = [u8::is_ascii_lowercase, u8::is_ascii_uppercase, u8::is_ascii_digit];
    let kind = |byte: &u8| kinds.iter().position(|is| is(byte));
    let letters: Vec<_> = word.iter().filter_map(kind).collect();
    let changes = letters.windows(2).filter(|pair| pair[0] != pair[1]).count();
    let capitals = letters.iter().filter(|kind| **kind == 1).count();
    letters.contains(&0) && capitals * 4 > letters.len() && changes * 100 > letters.len() * 42
}

pub fn is_long_hex(value: &str) -> bool {
    value.len() >= 16 && is_hex(value)
}

pub fn is_commit(value: &str) -> bool {
    ((7..=12).contains(&value.len()) || value.len() == 40)
        && is_hex(value)
        && !is_technical_term(value)
}

pub fn is_uuid(value: &str) -> bool {
    value.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && value.split('-').all(is_hex)
}

fn is_hex(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Its only digits are those of names such as `Ed25519PrivateKey` or `AES-256-GCM`.
fn is_technical_term(value: &str) -> bool {
    let plain = value.to_lowercase().replace(['-', '_'], "");
    let rest = TECHNICAL_TERMS.iter().fold(plain.clone(), |rest, term| rest.replace(term, ""));
    rest.len() < plain.len() && !rest.contains(|c: char| c.is_ascii_digit())
}

const COMMON_WORDS: [&str; 26] = [
    "true",
    "false",
    "yes",
    "off",
    "null",
    "nil",
    "none",
    "undefined",
    "empty",
    "string",
    "str",
    "text",
    "bytes",
    "bool",
    "boolean",
    "number",
    "any",
    "required",
    "optional",
    "include",
    "omit",
    "same-origin",
    "inherit",
    "await",
    "new",
    "bearer",
];
const PREDICATES: [&str; 22] = [
    "wrong",
    "right",
    "correct",
    "incorrect",
    "valid",
    "invalid",
    "unset",
    "blank",
    "weak",
    "strong",
    "safe",
    "known",
    "unknown",
    "hidden",
    "shown",
    "sent",
    "kept",
    "lost",
    "gone",
    "fine",
    "random",
    "present",
];
const TECHNICAL_TERMS: [&str; 28] = [
    "ed25519",
    "x25519",
    "secp256k1",
    "secp256r1",
    "aes128",
    "aes256",
    "sha256",
    "sha512",
    "sha1",
    "md5",
    "hs256",
    "rs256",
    "es256",
    "rsa2048",
    "rsa4096",
    "pbkdf2",
    "argon2",
    "base64",
    "base58",
    "base36",
    "uint8",
    "int32",
    "int64",
    "utf8",
    "oauth2",
    "x509",
    "i18n",
    "web3",
];

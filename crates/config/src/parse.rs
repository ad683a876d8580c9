//! From the text of the settings file to [`Settings`], or to an error that says what to change.

use std::ops::Range;
use std::path::Path;

use toml_edit::Document;

use crate::names::{flatten, with_lowercase_names};
use crate::{Error, Settings, Upstream, wording};

impl Settings {
    /// `path` is only named in errors.
    pub fn parse(text: &str, path: &Path) -> Result<Self, Error> {
        let mut text = with_lowercase_names(text);
        let invalid = |text: &str, offset: usize, problem| Error::Invalid {
            path: path.to_owned(),
            line: text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1,
            problem,
        };
        loop {
            let error = match toml_edit::de::from_str::<Self>(&text) {
                Ok(settings) if settings.upstream.is_at(settings.listen.address()) => {
                    let problem = "`upstream.url` is the gateway's own address: name the API there";
                    return Err(invalid(&text, text.find("url").unwrap_or(0), problem.into()));
                }
                Ok(settings) => return Ok(settings),
                Err(error) => error,
            };
            let span = error.span().unwrap_or_default();
            // Keywords have no letter case. Other values, such as paths, keep theirs.
            let written = &text[span.clone()];
            let keyword = error.message().starts_with("unknown variant")
                || ["true", "false"].iter().any(|word| written.eq_ignore_ascii_case(word));
            if !keyword || !written.bytes().any(|byte| byte.is_ascii_uppercase()) {
                return Err(invalid(&text, span.start, explain(&text, span, error.message())));
            }
            text[span].make_ascii_lowercase();
            text = with_lowercase_names(&text);
        }
    }
}

impl Upstream {
    /// The upstream of a file whose only mistakes are wrong values of other settings. With an
    /// unknown name anywhere there is none, since that name may be a misspelt `upstream.url`.
    pub fn salvage(text: &str) -> Option<Self> {
        let file: serde_json::Value = toml_edit::de::from_str(&with_lowercase_names(text)).ok()?;
        let known = flatten(&Settings::default());
        let is_known = |name: &str| {
            known.iter().any(|(known, _)| known == name)
                || ["models.", "overflow.models."].iter().any(|table| name.starts_with(table))
        };
        if !flatten(&file).iter().all(|(name, _)| is_known(name)) {
            return None;
        }
        match file.get("upstream") {
            Some(upstream) => serde::Deserialize::deserialize(upstream).ok(),
            None => Some(Self::default()),
        }
    }
}

/// Words the parser's `message` about this span of the text.
fn explain(text: &str, span: Range<usize>, message: &str) -> String {
    if Document::parse(text).is_err() {
        return wording::syntax(message);
    }
    let written = &text[span.clone()];
    if !wording::wants_keyword(message) {
        return wording::meaning(message, written);
    }
    // serde lists the keywords only if it finds text that is none of them.
    let with_text = [&text[..span.start], "\"\"", &text[span.end..]].concat();
    match toml_edit::de::from_str::<Settings>(&with_text) {
        Err(error) if error.message().starts_with("unknown variant") => {
            wording::meaning(error.message(), written)
        }
        _ => "this takes one word, in quotes".into(),
    }
}

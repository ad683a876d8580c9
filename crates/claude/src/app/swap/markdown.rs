//! An instruction file as the client reads it.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag};
use regex::Regex;

pub(super) struct Document {
    /// The file's text without its front matter, and without comments that stand as a block.
    pub text: String,
    /// The paths after `@`, as written, outside code.
    pub imports: Vec<String>,
    /// The file's front matter limits it to some paths, so it is loaded on demand.
    pub is_conditional: bool,
}

/// `None` for anything but a regular file of a sane size: a pipe would never end.
pub(super) fn read(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)?;
    Some(config::files::read_text(path).ok()??.replace("\r\n", "\n"))
}

impl Document {
    pub fn parse(source: &str) -> Self {
        static COMMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?s)<!--.*?-->").unwrap());
        static IMPORT: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?:^|\s)@((?:\\ |[^\s\\#])+)").unwrap());
        let front = source.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---"));
        let (front, source) = front.unwrap_or(("", source));

        // `prose` is the text without code, where an `@` is no import.
        let (mut text, mut prose, mut copied) = (String::new(), String::new(), 0);
        for (event, Range { start, end }) in
            Parser::new_ext(source, Options::empty()).into_offset_iter()
        {
            let kept = match event {
                Event::Start(Tag::HtmlBlock)
                    if source[start..].trim_start().starts_with("<!--") =>
                {
                    let rest = COMMENT.replace_all(&source[start..end], "");
                    if rest.trim().is_empty() { "".into() } else { rest }
                }
                Event::Start(Tag::CodeBlock(_)) | Event::Code(_) => source[start..end].into(),
                _ => continue,
            };
            let Some(before) = source.get(copied..start) else { continue };
            text.extend([before, &kept]);
            prose.extend([before, " "]);
            copied = end;
        }
        text += &source[copied..];
        prose += &source[copied..];
        Self {
            text: text.trim().to_owned(),
            imports: IMPORT
                .captures_iter(&prose)
                .map(|found| found[1].replace("\\ ", " "))
                .collect(),
            is_conditional: front.lines().any(|line| line.starts_with("paths:")),
        }
    }
}

const MAX_FILE_BYTES: u64 = 4 << 20;

//! Adding to a JSON or TOML file of the user's and taking that out again, with its layout left alone.

use std::path::Path;

use anyhow::ensure;
use serde_json::{Value, json};
use store::journal::{Edit, Layout, Original, Patch};

use crate::{json, toml};

/// What to say of a file that [`Format::parse`] refuses.
pub fn advice(path: &Path) -> String {
    format!("{} is unchanged, and must be mended first", path.display())
}

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    Toml,
}

impl Format {
    pub fn of(path: &Path) -> Self {
        if path.extension().is_some_and(|it| it == "toml") { Self::Toml } else { Self::Json }
    }

    /// Strictly, as the client reads it. A missing or blank file is an empty object.
    pub fn parse(self, text: Option<&str>) -> anyhow::Result<Value> {
        match self {
            Self::Json => json::parse(split(text).1),
            Self::Toml => toml::parse(split(text).1),
        }
    }

    /// The text with `ours` merged into it, and how to undo that.
    pub fn apply(self, text: Option<&str>, ours: &Value) -> anyhow::Result<(String, Patch)> {
        let (mut edits, (mark, body)) = (missing(&self.parse(text)?, ours)?, split(text));
        let changed = match self {
            Self::Json => json::make(body, &mut edits)?,
            Self::Toml => toml::make(body, &mut edits)?,
        };
        let changed = format!("{mark}{changed}");
        // Of two members with one name, the editor takes the first and the client the last.
        let absent = missing(&self.parse(Some(&changed))?, ours)?;
        ensure!(absent.is_empty(), "a name stands twice in an object");
        let undone = self.unmake(&changed, &edits)?;
        // The layout can only put white space back, and not the order of interleaved dotted keys.
        let is_layout_only = without_spaces(&undone).eq(without_spaces(text.unwrap_or_default()));
        let is_blank = body.trim().is_empty();
        let original = (Some(undone.as_str()) != text && (is_layout_only || is_blank))
            .then(|| Original { undone: digest(&undone), layout: layout(text) });
        Ok((changed, Patch { edits, original }))
    }

    /// The text without the values of ours that are still in it. `None` stands for no file.
    pub fn undo(self, text: Option<&str>, patches: &[Patch]) -> anyhow::Result<Option<String>> {
        let Some(mut text) = text.map(str::to_owned) else { return Ok(None) };
        for patch in patches.iter().rev() {
            text = self.unmake(&text, &patch.edits)?;
        }
        let mut originals = patches.iter().filter_map(|patch| patch.original.as_ref());
        let undone = digest(&text);
        Ok(match originals.find(|it| it.undone == undone).map(|it| &it.layout) {
            None => Some(text),
            Some(Layout::NoFile) => None,
            Some(Layout::Blank(blank)) => Some(blank.clone()),
            Some(Layout::Spaced(spaces)) => Some(respace(&text, spaces)),
        })
    }

    /// A value that is no longer the one that we wrote is the user's, and stays.
    fn unmake(self, text: &str, edits: &[Edit]) -> anyhow::Result<String> {
        self.parse(Some(text))?;
        let (mark, body) = split(Some(text));
        let body = match self {
            Self::Json => json::unmake(body, edits)?,
            Self::Toml => toml::unmake(body, edits)?,
        };
        Ok(format!("{mark}{body}"))
    }
}

/// The value that these names lead to.
pub fn get<'a>(value: &'a Value, at: &[String]) -> Option<&'a Value> {
    at.iter().try_fold(value, |value, name| value.get(name))
}

/// The edits that would merge `ours` into `theirs`.
pub fn missing(theirs: &Value, ours: &Value) -> anyhow::Result<Vec<Edit>> {
    fn walk(
        at: Vec<String>,
        theirs: Option<&Value>,
        ours: &Value,
        edits: &mut Vec<Edit>,
    ) -> anyhow::Result<()> {
        let (empty, kind) = match ours {
            Value::Object(_) => (json!({}), "an object"),
            Value::Array(_) => (json!([]), "an array"),
            _ if theirs == Some(ours) => return Ok(()),
            _ => {
                edits.push(Edit::Set {
                    at,
                    ours: ours.clone(),
                    theirs: theirs.map(Value::to_string),
                });
                return Ok(());
            }
        };
        match theirs {
            Some(theirs) => ensure!(
                std::mem::discriminant(theirs) == std::mem::discriminant(ours),
                "`{}` must be {kind}",
                at.join(".")
            ),
            None => edits.push(Edit::Create { at: at.clone(), empty }),
        }
        for (name, ours) in ours.as_object().into_iter().flatten() {
            let inner = at.iter().chain([name]).cloned().collect();
            walk(inner, theirs.and_then(|it| it.get(name)), ours, edits)?;
        }
        let present = theirs.and_then(Value::as_array);
        let items = ours.as_array().into_iter().flatten();
        let absent = items.filter(|item| present.is_none_or(|it| !it.contains(item)));
        edits.extend(absent.map(|item| Edit::Append { at: at.clone(), ours: item.clone() }));
        Ok(())
    }
    let mut edits = Vec::new();
    walk(Vec::new(), Some(theirs), ours, &mut edits)?;
    Ok(edits)
}

fn digest(text: &str) -> String {
    config::routes::name(text.as_bytes())
}

fn layout(text: Option<&str>) -> Layout {
    match text {
        None => Layout::NoFile,
        Some(text) if split(Some(text)).1.trim().is_empty() => Layout::Blank(text.to_owned()),
        Some(text) => {
            let spaces = text.chars().enumerate().filter(|(_, it)| it.is_ascii_whitespace());
            Layout::Spaced(spaces.enumerate().map(|(nth, (at, space))| (at - nth, space)).collect())
        }
    }
}

fn respace(text: &str, spaces: &[(usize, char)]) -> String {
    let mut others = without_spaces(text);
    let (mut spaced, mut taken) = (String::new(), 0);
    for &(before, space) in spaces {
        spaced.extend(others.by_ref().take(before.saturating_sub(taken)).chain([space]));
        taken = before;
    }
    spaced.extend(others);
    spaced
}

fn without_spaces(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|it| !it.is_ascii_whitespace())
}

/// The byte order mark, and the rest.
fn split(text: Option<&str>) -> (&str, &str) {
    let text = text.unwrap_or_default();
    text.split_at(text.len() - text.trim_start_matches('\u{feff}').len())
}

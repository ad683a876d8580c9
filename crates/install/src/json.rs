//! Adding to a JSON file of the user's and taking that out again, with its layout left alone.

use std::path::Path;

use anyhow::ensure;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObjectProp, CstRootNode};
use serde_json::{Map, Value, json};
use store::journal::{Edit, Layout, Original, Patch};

/// What to say of a file that [`parse`] refuses.
pub fn advice(path: &Path) -> String {
    format!("{} is unchanged, and must be mended first", path.display())
}

/// Strictly, as Claude Code reads it. A missing or blank file is an empty object.
pub fn parse(text: Option<&str>) -> anyhow::Result<Value> {
    let object: Map<String, Value> = serde_json::from_str(split(text).1)?;
    Ok(object.into())
}

/// The text with `ours` merged into it, and how to undo that.
pub fn apply(text: Option<&str>, ours: &Value) -> anyhow::Result<(String, Patch)> {
    let mut edits = missing(&parse(text)?, ours)?;
    let changed = change(text, |root| edits.iter_mut().for_each(|edit| _ = make(root, edit)))?;
    // Of two members with one name, the editor takes the first and the client the last.
    ensure!(missing(&parse(Some(&changed))?, ours)?.is_empty(), "a name stands twice in an object");
    let undone = unmake_all(Some(&changed), &edits)?;
    let original = (Some(undone.as_str()) != text)
        .then(|| Original { undone: digest(&undone), layout: layout(text) });
    Ok((changed, Patch { edits, original }))
}

/// The text without the values of ours that are still in it. `None` stands for no file.
pub fn undo(text: Option<&str>, patches: &[Patch]) -> anyhow::Result<Option<String>> {
    let Some(mut text) = text.map(str::to_owned) else { return Ok(None) };
    for patch in patches.iter().rev() {
        text = unmake_all(Some(&text), &patch.edits)?;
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

fn digest(text: &str) -> String {
    config::routes::name(text.as_bytes())
}

fn layout(text: Option<&str>) -> Layout {
    match text {
        None => Layout::NoFile,
        Some(text) if !text.contains('{') => Layout::Blank(text.to_owned()),
        Some(text) => {
            let spaces = text.chars().enumerate().filter(|(_, it)| it.is_ascii_whitespace());
            Layout::Spaced(spaces.enumerate().map(|(nth, (at, space))| (at - nth, space)).collect())
        }
    }
}

fn respace(text: &str, spaces: &[(usize, char)]) -> String {
    let mut others = text.chars().filter(|it| !it.is_ascii_whitespace());
    let (mut spaced, mut taken) = (String::new(), 0);
    for &(before, space) in spaces {
        spaced.extend(others.by_ref().take(before.saturating_sub(taken)).chain([space]));
        taken = before;
    }
    spaced.extend(others);
    spaced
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

fn make(root: &CstRootNode, edit: &mut Edit) -> Option<()> {
    if let Edit::Set { at, theirs: Some(theirs), .. } = edit {
        *theirs = member(root, at)?.value()?.to_string();
    }
    match &*edit {
        Edit::Create { at, empty: ours } | Edit::Set { at, ours, .. } => match member(root, at) {
            Some(member) => member.set_value(input(ours)),
            None => {
                let (name, above) = at.split_last()?;
                let parent = member(root, above).map_or(root.value(), |it| it.value())?;
                parent.as_object()?.append(name, input(ours));
            }
        },
        Edit::Append { at, ours } => _ = member(root, at)?.value()?.as_array()?.append(input(ours)),
    }
    Some(())
}

fn unmake_all(text: Option<&str>, edits: &[Edit]) -> anyhow::Result<String> {
    parse(text)?;
    change(text, |root| edits.iter().rev().for_each(|edit| _ = unmake(root, edit)))
}

/// A value that is no longer the one that we wrote is the user's, and stays.
fn unmake(root: &CstRootNode, edit: &Edit) -> Option<()> {
    let (at, ours) = edit.ours();
    let is_ours = |node: &CstNode| node.to_serde_value().as_ref() == Some(ours);
    let member = member(root, at)?;
    let value = member.value()?;
    match edit {
        Edit::Append { .. } => value.as_array()?.elements().into_iter().rfind(is_ours)?.remove(),
        _ if !is_ours(&value) => {}
        Edit::Set { theirs: Some(theirs), .. } => {
            member.set_value(input(&serde_json::from_str(theirs).ok()?));
            member.value()?.as_string_lit()?.set_raw_value(theirs.clone());
        }
        _ => member.remove(),
    }
    Some(())
}

fn change(text: Option<&str>, edit: impl FnOnce(&CstRootNode)) -> anyhow::Result<String> {
    let (mark, body) = split(text);
    let root = CstRootNode::parse(body, &ParseOptions::default())?;
    edit(&root);
    Ok(format!("{mark}{root}"))
}

/// The byte order mark, and the JSON.
fn split(text: Option<&str>) -> (&str, &str) {
    let text = text.unwrap_or_default();
    let (mark, body) = text.split_at(text.len() - text.trim_start_matches('\u{feff}').len());
    (mark, if body.trim().is_empty() { "{}\n" } else { body })
}

fn member(root: &CstRootNode, at: &[String]) -> Option<CstObjectProp> {
    let (first, rest) = at.split_first()?;
    let first = root.object_value()?.get(first)?;
    rest.iter().try_fold(first, |member, name| member.object_value()?.get(name))
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(value) => CstInputValue::Number(value.to_string()),
        Value::String(value) => CstInputValue::String(value.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members.iter().map(|(name, it)| (name.clone(), input(it))).collect(),
        ),
    }
}

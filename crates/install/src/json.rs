//! Edits of JSON text.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObjectProp, CstRootNode};
use serde_json::{Map, Value};
use store::journal::Edit;

pub fn parse(text: &str) -> anyhow::Result<Value> {
    let object: Map<String, Value> = serde_json::from_str(or_empty(text))?;
    Ok(object.into())
}

/// Each edit that replaces a value learns how that was spelt.
pub fn make(text: &str, edits: &mut [Edit]) -> anyhow::Result<String> {
    change(text, |root| edits.iter_mut().for_each(|edit| _ = make_one(root, edit)))
}

pub fn unmake(text: &str, edits: &[Edit]) -> anyhow::Result<String> {
    change(text, |root| edits.iter().rev().for_each(|edit| _ = unmake_one(root, edit)))
}

fn make_one(root: &CstRootNode, edit: &mut Edit) -> Option<()> {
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
        Edit::Rename { .. } => {}
    }
    Some(())
}

fn unmake_one(root: &CstRootNode, edit: &Edit) -> Option<()> {
    let (at, ours) = edit.ours()?;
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

fn change(text: &str, edit: impl FnOnce(&CstRootNode)) -> anyhow::Result<String> {
    let root = CstRootNode::parse(or_empty(text), &ParseOptions::default())?;
    edit(&root);
    Ok(root.to_string())
}

fn or_empty(text: &str) -> &str {
    if text.trim().is_empty() { "{}\n" } else { text }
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

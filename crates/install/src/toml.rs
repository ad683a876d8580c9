//! Edits of TOML text, which keep the user's comments and line ends.

use anyhow::{Context, anyhow};
use serde::Serialize;
use serde_json::{Value, json};
use store::journal::Edit;
use toml_edit::{Array, ArrayOfTables, Decor, DocumentMut, Item, Table, TableLike};

pub fn parse(text: &str) -> anyhow::Result<Value> {
    // The parser's own message quotes the line, which may hold a key.
    toml_edit::de::from_str(text).map_err(|error| {
        let before = text.get(..error.span().unwrap_or_default().start).unwrap_or_default();
        anyhow!("{} at line {}", error.message().trim(), before.split('\n').count())
    })
}

/// Makes the edits. Each edit that replaces a value learns how that value was spelt.
pub fn make(text: &str, edits: &mut Vec<Edit>) -> anyhow::Result<String> {
    // `toml_edit` prints the comments at the end of a file after any new table, where a line that the
    // user uncomments would become ours. So a placeholder's header holds them in place.
    let line_end = line_end(text);
    let gap = if text.is_empty() || text.ends_with('\n') { "" } else { line_end };
    let placeholder = format!("[pauseless-placeholder]{line_end}");
    let changed = change(&format!("{text}{gap}{placeholder}"), |document| {
        // A table that only the headers of its subtables have named may get a header of its own.
        let parents = edits.iter().filter_map(|edit| Some(edit.ours()?.0.split_last()?.1));
        let lacks_header = |at: &&[String]| {
            let table = find(document, at).and_then(|item| item.as_table());
            !at.is_empty() && table.is_some_and(|it| it.is_implicit() && !it.is_dotted())
        };
        let header = |at: &[String]| Edit::Create { at: at.into(), empty: json!({}) };
        let headers: Vec<_> = parents.filter(lacks_header).map(header).collect();
        edits.splice(..0, headers);
        for edit in edits {
            match edit {
                // A table or an array is created with its first member.
                Edit::Create { .. } | Edit::Rename { .. } => {}
                Edit::Set { at, ours, theirs } => *theirs = set(document, at, to_toml(ours)?)?,
                Edit::Append { at, ours } => append(document, at, to_toml(ours)?)?,
            }
        }
        Ok(())
    })?;
    Ok(changed.replacen(&placeholder, "", 1))
}

pub fn unmake(text: &str, edits: &[Edit]) -> anyhow::Result<String> {
    edits.iter().rev().try_fold(text.to_owned(), |text, edit| {
        let content = parse(&text)?;
        change(&text, |document| unmake_one(document, &content, edit))
    })
}

/// `content` has the values of `document`.
fn unmake_one(document: &mut DocumentMut, content: &Value, edit: &Edit) -> anyhow::Result<()> {
    let value = |at: &[String]| at.iter().try_fold(content, |value, name| value.get(name));
    let is_ours = edit.ours().is_some_and(|(at, ours)| value(at) == Some(ours));
    match edit {
        Edit::Append { at, ours } => {
            let items = value(at).and_then(Value::as_array);
            if let Some(index) = items.and_then(|it| it.iter().rposition(|it| it == ours)) {
                remove_element(document, at, index);
            }
        }
        Edit::Rename { at, to } if value(at).is_some() => {
            remove(document, &[&at[..at.len() - 1], std::slice::from_ref(to)].concat());
            let (table, name) = parent(document, at)?;
            let item = table.remove(name).unwrap_or_default();
            table.insert(to, item);
        }
        // The table has subtables of the user's, so only its header goes, if it has no values.
        Edit::Create { at, .. } if !is_ours => {
            if let Some(Item::Table(table)) = find(document, at)
                && table.get_values().is_empty()
                && comments(table.decor()).is_empty()
            {
                table.set_implicit(true);
            }
        }
        Edit::Set { at, theirs: Some(theirs), .. } if is_ours => {
            let theirs =
                theirs.parse().ok().context("an earlier value in the journal is not TOML")?;
            set(document, at, theirs)?;
        }
        Edit::Set { at, .. } | Edit::Create { at, .. } if is_ours => remove(document, at),
        _ => {}
    }
    Ok(())
}

/// Parses the text, edits the document, and prints it with the line ends that the text had.
fn change(
    text: &str,
    edit: impl FnOnce(&mut DocumentMut) -> anyhow::Result<()>,
) -> anyhow::Result<String> {
    // An editor's directives, such as `#:schema`, must stay above any key that is added.
    let lines = text.split_inclusive('\n');
    let directives = lines.take_while(|line| line.starts_with("#:") && line.ends_with('\n'));
    let (directives, body) = text.split_at(directives.map(str::len).sum());
    let mut document = body.parse().ok().context("the file is not TOML")?;
    edit(&mut document)?;
    let body = document.to_string().replace("\r\n", "\n");
    Ok(format!("{directives}{}", body.replace('\n', line_end(text))))
}

/// The line end that most of the text's lines have.
fn line_end(text: &str) -> &'static str {
    if 2 * text.matches("\r\n").count() > text.matches('\n').count() { "\r\n" } else { "\n" }
}

/// Returns the spelling of the value that was there.
fn set(
    document: &mut DocumentMut,
    at: &[String],
    mut value: toml_edit::Value,
) -> anyhow::Result<Option<String>> {
    let (table, name) = parent(document, at)?;
    let Some(item) = table.get_mut(name) else {
        table.insert(name, Item::Value(value));
        return Ok(None);
    };
    let old =
        item.as_value_mut().with_context(|| format!("`{}` must not be a table", at.join(".")))?;
    *value.decor_mut() = std::mem::take(old.decor_mut());
    Ok(Some(std::mem::replace(old, value).decorated("", "").to_string()))
}

fn append(
    document: &mut DocumentMut,
    at: &[String],
    value: toml_edit::Value,
) -> anyhow::Result<()> {
    parent(document, at)?;
    let takes_headers = find(document, &at[..at.len() - 1]).is_some_and(|it| it.is_table());
    let empty = match takes_headers && value.is_inline_table() {
        true => Item::ArrayOfTables(ArrayOfTables::new()),
        false => toml_edit::value(Array::new()),
    };
    let (table, name) = parent(document, at)?;
    match (table.entry(name).or_insert(empty), value) {
        (Item::ArrayOfTables(tables), toml_edit::Value::InlineTable(table)) => {
            tables.push(at_end(table.into_table()));
        }
        (item, value) => item.as_array_mut().context("an array was expected")?.push(value),
    }
    Ok(())
}

fn remove(document: &mut DocumentMut, at: &[String]) {
    let Some((name, above)) = at.split_last() else { return };
    let Some(holder) = find(document, above) else { return };
    let of_holder = holder.as_table().and_then(Table::position);
    let Some(table) = holder.as_table_like_mut() else { return };
    let Some((key, item)) = table.get_key_value(name) else { return };
    let comments = comments(key.leaf_decor()).to_owned() + &comments_in(item);
    let position = item.as_table().and_then(Table::position).or(of_holder);
    table.remove(name);
    keep_comments(document, position, comments);
}

fn remove_element(document: &mut DocumentMut, at: &[String], index: usize) {
    match find(document, at) {
        Some(Item::ArrayOfTables(tables)) => {
            let removed = tables.remove(index);
            keep_comments(document, removed.position(), comments_in(&Item::Table(removed)));
        }
        Some(Item::Value(toml_edit::Value::Array(array))) => {
            // A comment after an element is stored in front of the next one.
            let removed = array.remove(index);
            let comments = comments(removed.decor()).trim_end_matches('\n');
            match array.get_mut(index).map(|next| next.decor_mut()) {
                _ if comments.is_empty() => {}
                Some(next) if prefix(next).contains('\n') => {
                    next.set_prefix([comments, prefix(next)].concat())
                }
                Some(next) => next.set_prefix(format!("{comments}\n{}", prefix(next))),
                None => array.set_trailing(format!("{comments}\n")),
            }
            // Without a final comma, the comments after the last element are stored with it.
            let after = removed.decor().suffix().and_then(|it| it.as_str()).unwrap_or_default();
            if after.contains('#') {
                let trailing = array.trailing().as_str().unwrap_or_default();
                array.set_trailing(format!("{}{after}", trailing.trim_end_matches('\n')));
            }
        }
        _ => {}
    }
}

/// `toml_edit` stores the comments above a line with that line, so they are removed with it. They
/// may be the user's, and so are put back above the first table after `position`, or else at the end
/// of the file.
fn keep_comments(document: &mut DocumentMut, position: Option<isize>, comments: String) {
    if comments.is_empty() {
        return;
    }
    let mut later = Vec::new();
    for_each_header(document, &mut |table| later.extend(table.position()));
    let Some(next) = later.into_iter().filter(|it| Some(*it) > position).min() else {
        let trailing = comments + document.trailing().as_str().unwrap_or_default();
        return document.set_trailing(trailing);
    };
    for_each_header(document, &mut |table| {
        if table.position() == Some(next) {
            let above = [&comments, prefix(table.decor())].concat();
            table.decor_mut().set_prefix(above);
        }
    });
}

/// Visits each table below `table` that is printed with a header.
fn for_each_header(table: &mut Table, visit: &mut dyn FnMut(&mut Table)) {
    for (_, item) in table.iter_mut() {
        let inner = match item {
            Item::Table(inner) => vec![inner],
            Item::ArrayOfTables(inner) => inner.iter_mut().collect(),
            _ => continue,
        };
        for inner in inner {
            if !inner.is_implicit() && !inner.is_dotted() {
                visit(inner);
            }
            for_each_header(inner, visit);
        }
    }
}

/// The comments above a table's header and above each line in that table.
fn comments_in(item: &Item) -> String {
    let of_table = |table: &Table| {
        let members = table.iter().filter_map(|(name, _)| table.get_key_value(name));
        members.fold(comments(table.decor()).to_owned(), |all, (key, item)| {
            all + comments(key.leaf_decor()) + &comments_in(item)
        })
    };
    let in_array = item.as_array_of_tables().into_iter().flatten();
    item.as_table().into_iter().chain(in_array).map(of_table).collect()
}

/// The lines in front of an item, up to and including the last comment among them.
fn comments(decor: &Decor) -> &str {
    let text = prefix(decor);
    let end = text.rfind('#').and_then(|at| Some(at + text[at..].find('\n')? + 1));
    &text[..end.unwrap_or(0)]
}

fn prefix(decor: &Decor) -> &str {
    decor.prefix().and_then(|text| text.as_str()).unwrap_or_default()
}

fn find<'a>(document: &'a mut DocumentMut, at: &[String]) -> Option<&'a mut Item> {
    at.iter().try_fold(document.as_item_mut(), |item, name| item.as_table_like_mut()?.get_mut(name))
}

/// The table that holds the item at `at`, created if need be, and that item's name.
fn parent<'a>(
    document: &'a mut DocumentMut,
    at: &'a [String],
) -> anyhow::Result<(&'a mut dyn TableLike, &'a str)> {
    let (name, above) = at.split_last().context("an edit names no place")?;
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for name in above {
        if !table.contains_key(name) {
            let mut new = at_end(Table::new());
            new.set_implicit(true);
            table.insert(name, Item::Table(new));
        }
        let inner = table.get_mut(name).and_then(Item::as_table_like_mut);
        table = inner.with_context(|| format!("`{name}` must be a table"))?;
    }
    Ok((table, name))
}

/// Has a new table printed after all of the user's.
fn at_end(mut table: Table) -> Table {
    table.set_position(Some(isize::MAX));
    table
}

fn to_toml(value: &Value) -> anyhow::Result<toml_edit::Value> {
    Ok(value.serialize(toml_edit::ser::ValueSerializer::new())?)
}

#[cfg(test)]
mod tests {
    use super::json;
    use crate::patch::Format::Toml;

    /// Every way in which TOML can spell the tables that we add to, in every way of saving it.
    #[test]
    fn what_is_added_is_taken_out_to_the_byte() {
        let ours = json!({
            "url": "http://ours",
            "hooks": { "Stop": [{ "run": [{ "it": "a \"b\" 'c'" }] }], "state": { "/a.b:0": { "hash": "1" } } },
            "servers": { "ours": { "args": ["a", "b"], "env": { "A": "1" } } },
        });
        let texts = [
            "",
            "\n\n",
            "# only a comment\n",
            "#:schema x\n\n# Of the table\n[other]\nwhen = 1979-05-27\n",
            "url   =  'theirs' # mine\ntext = \"\"\"\n[hooks]\n\"\"\"\n",
            "a.x = 1\na.y = 3\nb = 2\n\n[servers.\"x\"]\nc = [\n  1, # one\n]\n",
            "[[hooks.Stop]] # mine\n[[hooks.Stop.run]]\nit = 'x'\n\n[z]\n[hooks.state]\n",
            "[hooks]\nStop = [\n  { run = [] }, # mine\n]\nstate = {}\n[servers]\n",
            "hooks.Stop = []\nhooks.state.k.hash = '2'\nservers.x.y = 1\n",
            "hooks = { Stop = [{ run = [] }] }\nservers = { x.y = 1 }\n",
            "[hooks]\nStop = [\n  # { run = [] },\n]\n",
            "[tui]\ntheme = 'a'\n# notifications = true\n",
            "hooks = {}\nservers = { ours = { } }\n",
            "[hooks.state.'/a.b:0']\nhash = 'stale'\n[servers.ours.env]\nB = '2'\n",
        ];
        for text in texts {
            let crlf = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            for text in [text, text.trim_end(), &crlf, crlf.trim_end()] {
                let (changed, patch) = Toml.apply(Some(text), &ours).expect(text);
                let patches = [patch];
                assert_eq!(
                    Toml.undo(Some(&changed), &patches).unwrap().unwrap(),
                    text,
                    "{changed}"
                );
                assert!(!text.contains('\r') || !changed.replace("\r\n", "").contains('\n'));
                assert!(!text.starts_with("#:") || changed.starts_with("#:"));

                // With a later change of the user's, no record of the layout helps.
                let new = if text.contains('\r') { "[new]\r\n" } else { "[new]\n" };
                let edited =
                    Toml.undo(Some(&format!("{changed}{new}")), &patches).unwrap().unwrap();
                // `toml_edit` does not keep the space in an inline table that it has emptied.
                let expected = text.trim_end().replace("{ }", "{}");
                assert_eq!(edited.strip_suffix(new).expect(&edited).trim_end(), expected);
            }
        }
    }

    #[test]
    fn a_line_that_the_user_uncomments_stays_in_their_table() {
        let text = "[tui]\ntheme = 'a'\n# notify = true\n";
        let (changed, patch) = Toml.apply(Some(text), &json!({ "list": [{ "b": 2 }] })).unwrap();
        let undone = Toml.undo(Some(&changed.replace("# ", "")), &[patch]).unwrap();
        assert_eq!(undone.unwrap(), text.replace("# ", ""));
    }

    #[test]
    fn interleaved_dotted_keys_are_grouped_and_keep_their_values() {
        let text = "a.x = 1\nlonger = 'two words'\na.y = 3";
        let (changed, patch) = Toml.apply(Some(text), &json!({ "url": "ours" })).unwrap();
        let undone = Toml.undo(Some(&changed), &[patch]).unwrap();
        assert_eq!(undone.unwrap(), "a.x = 1\na.y = 3\nlonger = 'two words'\n");
    }

    #[test]
    fn comments_that_the_user_has_written_among_our_lines_stay() {
        let ours =
            json!({ "url": "ours", "servers": { "ours": { "a": 1 } }, "list": [{ "b": 2 }] });
        let (changed, patch) = Toml.apply(Some("x = 1\n"), &ours).unwrap();
        let lines = changed.lines().enumerate();
        let noted: String = lines.map(|(at, line)| format!("# note {at}.\n{line}\n")).collect();
        let undone = Toml.undo(Some(&noted), &[patch]).unwrap().unwrap();
        assert_eq!(Toml.parse(Some(&undone)).unwrap(), json!({ "x": 1 }));
        assert_eq!(undone.matches("# note").count(), changed.lines().count(), "{undone}");
    }

    #[test]
    fn an_element_that_was_moved_to_a_line_of_its_own_leaves_the_comments() {
        let (_, patch) = Toml.apply(Some("a = [1]\n"), &json!({ "a": [2] })).unwrap();
        let undone = Toml.undo(Some("a = [\n  1, # one, mine\n  2,\n  3,\n]\n"), &[patch]).unwrap();
        assert_eq!(undone.unwrap(), "a = [\n  1, # one, mine\n  3,\n]\n");
    }
}

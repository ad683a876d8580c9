//! Edits of TOML text.
//!
//! Each is a splice at the positions that the parser gives. Printing the parsed document instead
//! would change its line ends and the order of its dotted keys.

use std::ops::Range;

use anyhow::{Context, anyhow};
use serde::Serialize;
use serde_json::{Value, json};
use store::journal::Edit;
use toml_edit::{Document, Item, Key, Table};

use crate::patch;

pub fn parse(text: &str) -> anyhow::Result<Value> {
    // The parser's own message quotes the line, which may hold a key.
    toml_edit::de::from_str(text).map_err(|error| {
        let before = text.get(..error.span().unwrap_or_default().start).unwrap_or_default();
        anyhow!("{} at line {}", error.message().trim(), before.split('\n').count())
    })
}

/// Each edit that replaces a value learns how that was spelt.
pub fn make(text: &str, edits: &mut Vec<Edit>) -> anyhow::Result<String> {
    let mut text = Text(text.to_owned());
    // A table that only the headers of its subtables have named may get a header of its own.
    let document = text.document()?;
    let parents = edits.iter().filter_map(|edit| Some(edit.ours()?.0.split_last()?.1));
    let lacks_header = |at: &&[String]| {
        let table = find(&document, at).and_then(Item::as_table);
        !at.is_empty() && table.is_some_and(|it| it.is_implicit() && !it.is_dotted())
    };
    let headers = parents.filter(lacks_header);
    let headers: Vec<_> =
        headers.map(|at| Edit::Create { at: at.into(), empty: json!({}) }).collect();
    edits.splice(..0, headers);
    for edit in edits {
        match edit {
            // A table or an array comes with its first member.
            Edit::Create { .. } | Edit::Rename { .. } => {}
            Edit::Set { at, ours, theirs } => *theirs = text.set(at, &spell(ours)?)?,
            Edit::Append { at, ours } => text.append(at, ours)?,
        }
    }
    Ok(text.0)
}

pub fn unmake(text: &str, edits: &[Edit]) -> anyhow::Result<String> {
    let mut text = Text(text.to_owned());
    for edit in edits.iter().rev() {
        let content = parse(&text.0)?;
        let is_ours = edit.ours().is_some_and(|(at, ours)| patch::get(&content, at) == Some(ours));
        match edit {
            Edit::Append { at, ours } => {
                let items = patch::get(&content, at).and_then(Value::as_array);
                if let Some(index) = items.and_then(|it| it.iter().rposition(|it| it == ours)) {
                    text.remove_element(at, index)?;
                }
            }
            Edit::Rename { at, to } => {
                let Some(Value::Object(members)) = patch::get(&content, at) else { continue };
                let renamed = [&at[..at.len() - 1], std::slice::from_ref(to)].concat();
                text.remove(&renamed)?;
                text.remove(at)?;
                for (name, value) in members {
                    text.set(&[&renamed, std::slice::from_ref(name)].concat(), &spell(value)?)?;
                }
            }
            Edit::Create { at, .. } if !is_ours => text.remove_bare_header(at)?,
            _ if !is_ours => {}
            Edit::Set { at, theirs: Some(theirs), .. } => _ = text.set(at, theirs)?,
            Edit::Set { at, .. } | Edit::Create { at, .. } => text.remove(at)?,
        }
    }
    parse(&text.0)?;
    Ok(text.0)
}

struct Text(String);

impl Text {
    /// Returns the value that was there.
    fn set(&mut self, at: &[String], value: &str) -> anyhow::Result<Option<String>> {
        let document = self.document()?;
        if let Some(item) = find(&document, at) {
            let span = item.as_value().and_then(|it| it.span());
            let span = span.with_context(|| format!("`{}` must not be a table", key(at)))?;
            let old = self.0[span.clone()].to_owned();
            self.0.replace_range(span, value);
            return Ok(Some(old));
        }
        let (parent, (depth, holder)) = (&at[..at.len() - 1], holder(&document, at));
        let (member, last) = (format!("{} = {value}", key(&at[depth..])), members(holder).pop());
        if holder.is_value() {
            self.push_inline(holder, last, &member);
        } else if depth == parent.len() || find(&document, parent).is_some_and(is_dotted) {
            let end = last.or(holder.span().filter(|_| depth > 0)).map(|it| self.lines(it).end);
            self.insert_line(end.unwrap_or_else(|| self.top()), &member);
        } else {
            let member = format!("{} = {value}", key(&at[parent.len()..]));
            self.push_section(format!("[{}]", key(parent)), [member]);
        }
        Ok(None)
    }

    fn append(&mut self, at: &[String], item: &Value) -> anyhow::Result<()> {
        let document = self.document()?;
        let found = find(&document, at);
        if let Some(array) = found.filter(|it| it.is_array()) {
            self.push_inline(array, members(array).pop(), &spell(item)?);
        } else if let Some(table) = item.as_object().filter(|_| holder(&document, at).1.is_table())
        {
            let line = |(name, value)| Ok(format!("{} = {}", Key::new(name), spell(value)?));
            let lines: anyhow::Result<Vec<_>> = table.iter().map(line).collect();
            self.push_section(format!("[[{}]]", key(at)), lines?);
        } else {
            self.set(at, &format!("[{}]", spell(item)?))?;
        }
        Ok(())
    }

    fn remove(&mut self, at: &[String]) -> anyhow::Result<()> {
        let document = self.document()?;
        let Some(item) = find(&document, at) else { return Ok(()) };
        let (_, holder) = holder(&document, at);
        match item.as_table_like().filter(|_| is_dotted(item) && holder.is_value()) {
            Some(table) => {
                for (name, _) in table.iter() {
                    self.remove(&[at, &[name.to_owned()]].concat())?;
                }
            }
            None if holder.is_value() => {
                self.remove_inline(holder, item.span().unwrap_or_default())
            }
            None => self.delete(self.lines_of(item)),
        }
        Ok(())
    }

    /// That of a table which has nothing but subtables.
    fn remove_bare_header(&mut self, at: &[String]) -> anyhow::Result<()> {
        let document = self.document()?;
        let bare = find(&document, at).filter(|it| members(it).is_empty()).and_then(Item::as_table);
        self.delete(bare.and_then(|table| self.header(table)).into_iter().collect());
        Ok(())
    }

    fn remove_element(&mut self, at: &[String], index: usize) -> anyhow::Result<()> {
        let document = self.document()?;
        match find(&document, at) {
            Some(Item::ArrayOfTables(tables)) => {
                let table = tables.iter().skip(index).take(1);
                self.delete(table.flat_map(|it| self.lines_of_table(it)).collect());
            }
            Some(array) => self.remove_inline(array, members(array)[index].clone()),
            None => {}
        }
        Ok(())
    }

    /// Adds to an array or an inline table.
    fn push_inline(&mut self, holder: &Item, last: Option<Range<usize>>, member: &str) {
        match last {
            Some(last) => self.0.insert_str(last.end, &format!(", {member}")),
            None => self.0.insert_str(holder.span().unwrap_or_default().start + 1, member),
        }
    }

    /// Takes a value out of an array or an inline table, with its key and one comma.
    fn remove_inline(&mut self, holder: &Item, value: Range<usize>) {
        let previous = members(holder).into_iter().rfind(|it| it.end <= value.start);
        let from =
            previous.as_ref().map_or(holder.span().unwrap_or_default().start + 1, |it| it.end);
        let rest = self.0[value.end..].trim_start();
        let through_comma =
            if rest.starts_with(',') { self.0.len() - rest.len() + 1 } else { value.end };
        // The lines before may hold the user's comments.
        let span = match self.0[from..value.start].rfind('\n') {
            Some(at) if !self.0[from + at..value.start].contains(',') => {
                from + at + 1..through_comma
            }
            _ if previous.is_some() => from..value.end,
            _ => from..through_comma,
        };
        self.0.replace_range(span, "");
    }

    fn push_section(&mut self, header: String, members: impl IntoIterator<Item = String>) {
        let gap = (!self.0.is_empty()).then(String::new);
        for line in gap.into_iter().chain([header]).chain(members) {
            self.insert_line(self.0.len(), &line);
        }
    }

    fn insert_line(&mut self, at: usize, line: &str) {
        let end = if self.0.contains("\r\n") { "\r\n" } else { "\n" };
        let start = if at == 0 || self.0[..at].ends_with('\n') { "" } else { end };
        self.0.insert_str(at, &format!("{start}{line}{end}"));
    }

    /// Below an editor's directives, such as `#:schema`, which must come first.
    fn top(&self) -> usize {
        self.0.split_inclusive('\n').take_while(|line| line.starts_with("#:")).map(str::len).sum()
    }

    /// The lines of its headers and values. Comments on lines of their own are not among them.
    fn lines_of(&self, item: &Item) -> Vec<Range<usize>> {
        match item {
            Item::Table(table) => self.lines_of_table(table),
            Item::ArrayOfTables(all) => all.iter().flat_map(|it| self.lines_of_table(it)).collect(),
            _ => item.span().map(|span| self.lines(span)).into_iter().collect(),
        }
    }

    fn lines_of_table(&self, table: &Table) -> Vec<Range<usize>> {
        let members = table.iter().flat_map(|(_, item)| self.lines_of(item));
        self.header(table).into_iter().chain(members).collect()
    }

    /// Its line, with the blank one before it.
    fn header(&self, table: &Table) -> Option<Range<usize>> {
        table.span().filter(|_| has_header(table)).map(|span| {
            let line = self.lines(span.start..span.start);
            let before = self.lines(line.start.saturating_sub(1)..line.start.saturating_sub(1));
            let has_gap = self.0[before.clone()].trim().is_empty();
            if has_gap { before.start..line.end } else { line }
        })
    }

    /// The whole lines that a span touches.
    fn lines(&self, span: Range<usize>) -> Range<usize> {
        let start = self.0[..span.start].rfind('\n').map_or(0, |at| at + 1);
        start..self.0[span.end..].find('\n').map_or(self.0.len(), |at| span.end + at + 1)
    }

    fn delete(&mut self, mut spans: Vec<Range<usize>>) {
        spans.sort_by_key(|span| span.start);
        spans.into_iter().rev().for_each(|span| self.0.replace_range(span, ""));
    }

    fn document(&self) -> anyhow::Result<Document<String>> {
        Document::parse(self.0.clone()).map_err(|error| anyhow!("{}", error.message().trim()))
    }
}

fn find<'a>(document: &'a Document<String>, at: &[String]) -> Option<&'a Item> {
    at.iter().try_fold(document.as_item(), |item, name| item.as_table_like()?.get(name))
}

/// The innermost table above `at` that has a header or braces, or else the top, with its depth.
fn holder<'a>(document: &'a Document<String>, at: &[String]) -> (usize, &'a Item) {
    let above =
        (1..at.len()).rev().filter_map(|depth| Some((depth, find(document, &at[..depth])?)));
    let mut holders = above.filter(|(_, it)| it.as_table().map_or(!is_dotted(it), has_header));
    holders.next().unwrap_or((0, document.as_item()))
}

/// The values that stand in a table itself, or in an array, in the order of the text.
fn members(holder: &Item) -> Vec<Range<usize>> {
    let in_table = holder.as_table_like().into_iter().flat_map(|it| it.get_values());
    let values = in_table.map(|(_, value)| value).chain(holder.as_array().into_iter().flatten());
    let mut spans: Vec<_> = values.filter_map(|value| value.span()).collect();
    spans.sort_by_key(|span| span.start);
    spans
}

fn has_header(table: &Table) -> bool {
    !table.is_implicit() && !table.is_dotted()
}

fn is_dotted(item: &Item) -> bool {
    item.as_table_like().is_some_and(|table| table.is_dotted())
}

fn key(names: &[String]) -> String {
    names.iter().map(|name| Key::new(name).to_string()).collect::<Vec<_>>().join(".")
}

fn spell(value: &Value) -> anyhow::Result<String> {
    Ok(value.serialize(toml_edit::ser::ValueSerializer::new())?.to_string())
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
            "a.x = 1\nb = 2\na.y = 3\n\n[servers.\"x\"]\nc = [\n  1, # one\n]\n",
            "[[hooks.Stop]] # mine\n[[hooks.Stop.run]]\nit = 'x'\n\n[z]\n[hooks.state]\n",
            "[hooks]\nStop = [\n  { run = [] }, # mine\n]\nstate = {}\n[servers]\n",
            "hooks.Stop = []\nhooks.state.k.hash = '2'\nservers.x.y = 1\n",
            "hooks = { Stop = [{ run = [] }] }\nservers = { x.y = 1 }\n",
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
                let edited =
                    Toml.undo(Some(&format!("{changed}[new]\n")), &patches).unwrap().unwrap();
                assert_eq!(edited.strip_suffix("[new]\n").unwrap().trim_end(), text.trim_end());
            }
        }
    }

    #[test]
    fn an_element_that_was_moved_to_a_line_of_its_own_leaves_the_comments() {
        let (_, patch) = Toml.apply(Some("a = [1]\n"), &json!({ "a": [2] })).unwrap();
        let undone = Toml.undo(Some("a = [\n  1, # one, mine\n  2,\n  3,\n]\n"), &[patch]).unwrap();
        assert_eq!(undone.unwrap(), "a = [\n  1, # one, mine\n\n  3,\n]\n");
    }
}

//! The settings file as a TOML document, which keeps the user's comments and layout.

use std::path::Path;

use toml_edit::{DocumentMut, Item, Key, Table, TableLike};

use crate::names::with_lowercase_names;
use crate::wording::{self, unknown_setting};
use crate::{Error, Settings};

/// The text as a document with lowercase names. Its values are not checked.
pub(crate) fn parse(text: &str, path: &Path) -> Result<DocumentMut, Error> {
    with_lowercase_names(text).parse().or_else(|error: toml_edit::TomlError| {
        // This words the same error with its line.
        Settings::parse(text, path)?;
        Err(Error::Refused(wording::syntax(error.message())))
    })
}

/// The item with this dotted name, if the document has it.
pub(crate) fn item<'a>(document: &'a DocumentMut, name: &str) -> Option<&'a Item> {
    name.split('.').try_fold(document.as_item(), |section, key| section.get(key))
}

/// The table that holds `name`, created if need be, and the name's last part.
pub(crate) fn parent<'a>(
    document: &'a mut DocumentMut,
    name: &str,
) -> Result<(&'a mut dyn TableLike, String), Error> {
    let unknown = || Error::Refused(unknown_setting(name, std::iter::empty()));
    let mut keys = Key::parse(&name.to_lowercase()).map_err(|_| unknown())?;
    let last = keys.pop().ok_or_else(unknown)?;
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for key in keys {
        let mut section = Table::new();
        section.set_implicit(true);
        let item = table.entry(key.get()).or_insert(Item::Table(section));
        table = item.as_table_like_mut().ok_or_else(unknown)?;
    }
    Ok((table, last.get().to_owned()))
}

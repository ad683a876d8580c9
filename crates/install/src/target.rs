//! A JSON or TOML file of a client's, and what in it is ours.
//!
//! The journal knows the file as `enable` left it. A backup, a tool that swaps whole copies, or
//! another computer may since have put a copy from another `enable` in its place. So the values
//! that have our form are looked for too, and described as the journal would describe them.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::Context as _;
use client::ClientApp;
use client::install::{Before, Context, Found};
use config::{Paths, Settings};
use control::daemon;
use serde_json::{Value, json};
use store::journal::{Edit, Entry, Patch, Undo};

use crate::patch::{self, Format};
use crate::{FEATURE, Installation, file};

pub struct Target {
    format: Format,
    pub text: Option<String>,
    pub now: Value,
    /// Undoing these takes out all that is ours. There are none if nothing is.
    pub patches: Vec<Patch>,
    /// Where our values send the client.
    pub gateway: Option<SocketAddr>,
    /// The names of our values that may have replaced one of the user's, which cannot be given back.
    pub lost: Vec<String>,
}

impl Target {
    /// `entries` are the journal's.
    pub fn read(
        paths: &Paths,
        client: &dyn ClientApp,
        path: &Path,
        entries: &[Entry],
    ) -> anyhow::Result<Self> {
        let (text, format) = (file::read(path)?, Format::of(path));
        let now = format.parse(text.as_deref()).with_context(|| patch::advice(path))?;
        // `disable` must work with settings that do not load.
        let settings = Settings::load(paths).unwrap_or_default();
        let own = [Some(settings.listen.address()), Installation::load(paths).map(|it| it.listen)];
        // Another program may have that port.
        let is_gateway =
            |address| own.contains(&Some(address)) && daemon::is_gateway(address).unwrap_or(true);
        let context = Context { paths, upstream: &settings.upstream, is_gateway: &is_gateway };
        let installer = client.installer()?;
        let recognise = |content: &Value| installer.recognise(path, content, &context);

        let ours = recognise(&now);
        let (patches, lost) = (Vec::new(), Vec::new());
        let mut target =
            Self { format, text, now: now.clone(), patches, gateway: ours.gateway, lost };
        if ours.found.is_empty() {
            return Ok(target);
        }
        let recorded = recorded(entries, path).unwrap_or_default();
        if recorded.iter().any(|patch| describes(patch, &now, &ours.found)) {
            target.patches = recorded.to_vec();
            // Those of an interrupted run may have been made.
            let edits = target.patches.iter_mut().map(|patch| &mut patch.edits);
            edits.for_each(|edits| edits.retain(|edit| edit.ours().is_some()));
        }
        target.take_out(&ours.found, &now)?;
        // What our values have replaced may be those of a still earlier install.
        let rest = target.theirs()?;
        target.take_out(&recognise(&rest).found, &rest)?;
        let renames = ours.renames.into_iter().rev().map(|(at, to)| Edit::Rename { at, to });
        target.undo_last(renames.collect());
        Ok(target)
    }

    /// The text without our entries. `None` stands for no file.
    pub fn undone(&self) -> anyhow::Result<Option<String>> {
        self.format.undo(self.text.as_deref(), &self.patches)
    }

    /// What the file would hold without our entries.
    pub fn theirs(&self) -> anyhow::Result<Value> {
        self.format.parse(self.undone()?.as_deref())
    }

    /// Adds what was found in `content`, as far as the patches so far leave it in.
    fn take_out(&mut self, found: &[Found], content: &Value) -> anyhow::Result<()> {
        let (rest, mut edits) = (self.theirs()?, Vec::new());
        for found in found {
            let (Found::Value { at, .. } | Found::Item { at, .. } | Found::Table { at }) = found;
            let Some(left) = patch::get(&rest, at) else { continue };
            let set = |theirs| Edit::Set { at: at.clone(), ours: left.clone(), theirs };
            edits.push(match found {
                Found::Table { .. } => set(None),
                Found::Item { item, .. } if left.as_array().is_some_and(|it| it.contains(item)) => {
                    Edit::Append { at: at.clone(), ours: item.clone() }
                }
                Found::Value { before, .. } if Some(left) == patch::get(content, at) => {
                    match before {
                        Before::Theirs(theirs) => set(Some(theirs.to_string())),
                        Before::Nothing => set(None),
                        Before::Unknown => {
                            self.lost.extend(at.last().cloned());
                            set(None)
                        }
                    }
                }
                _ => continue,
            });
        }
        self.undo_last([containers(&edits), edits].concat());
        Ok(())
    }

    fn undo_last(&mut self, edits: Vec<Edit>) {
        if !edits.is_empty() {
            self.patches.insert(0, Patch { edits, original: None });
        }
    }
}

/// The journal's entry for our values in a file.
pub fn entry(client: &dyn ClientApp, path: &Path, patches: Vec<Patch>) -> Entry {
    let undo = Undo::Unpatch { path: path.to_owned(), patches };
    let entry = Entry::new(FEATURE, format!("our entries in {}", path.display()), undo);
    entry.for_client(Some(client.id()))
}

/// The journal's entry for a file or a folder of our making.
pub fn new_file(client: Option<&dyn ClientApp>, path: &Path) -> Entry {
    let undo = Undo::Remove { path: path.to_owned() };
    Entry::new(FEATURE, path.display().to_string(), undo).for_client(client.map(|it| it.id()))
}

/// What the journal has on a file.
pub fn recorded<'a>(entries: &'a [Entry], file: &Path) -> Option<&'a [Patch]> {
    entries.iter().find_map(|entry| match &entry.undo {
        Undo::Unpatch { path, patches } if path == file => Some(patches.as_slice()),
        _ => None,
    })
}

/// Whether a patch was made for this copy of the file. That of another copy could remove a value
/// which is the user's own in this one.
fn describes(patch: &Patch, content: &Value, found: &[Found]) -> bool {
    let is_found =
        |place| found.iter().any(|it| matches!(it, Found::Value { at, .. } if at == place));
    patch.edits.iter().all(|edit| match edit {
        Edit::Set { at, ours, .. } if is_found(at) => patch::get(content, at) == Some(ours),
        _ => true,
    })
}

/// The objects and arrays that hold these edits, the outermost first. Each goes if it is left empty.
fn containers(edits: &[Edit]) -> Vec<Edit> {
    let mut containers = Vec::new();
    for edit in edits {
        let Some((at, _)) = edit.ours() else { continue };
        let objects = (1..at.len()).map(|depth| (&at[..depth], json!({})));
        let array = matches!(edit, Edit::Append { .. }).then_some((at, json!([])));
        for (at, empty) in objects.chain(array) {
            let create = Edit::Create { at: at.to_vec(), empty };
            containers.extend(Some(create).filter(|it| !containers.contains(it)));
        }
    }
    containers
}

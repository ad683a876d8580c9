//! CLAUDE.md and its like, as they are now.
//!
//! What is read here goes upstream, and a repository chooses its own links and imports. So a file
//! is read only if the client's rules admit it, and in doubt only if the client itself has loaded it.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::Session;
use super::loaded::{Loaded, Scope};
use super::markdown::{self, Document};
use crate::api::files::InstructionFile;
use crate::app::env;
use crate::app::setup::{self, config_dir};

/// The files that a session starts with, in the client's order.
pub(super) fn at_start(session: &Session, loaded: &Loaded) -> Vec<InstructionFile> {
    let mut reader = Reader { session, loaded, seen: HashSet::new(), files: Vec::new() };
    if !is_set("CLAUDE_CODE_DISABLE_CLAUDE_MDS") {
        for (path, scope, base) in candidates(session) {
            reader.add(&path, scope, &base, Reached::ByName);
        }
    }
    // The client has sources that are not looked for above, such as added folders.
    for file in loaded.files.iter().filter(|file| file.scope != Scope::AutoMem) {
        let path = Path::new(&file.path);
        if path.is_relative() || file.scope == Scope::Other {
            reader.files.push(labelled(path, file.scope, file.content.clone()));
        } else if !was_imported(path, loaded) {
            reader.add(path, file.scope, session.folder(), Reached::ByName);
        }
    }
    reader.files
}

/// The present text of each file that was loaded on demand.
pub(super) fn on_demand(session: &Session, loaded: &Loaded) -> BTreeMap<String, Option<String>> {
    let text = |path: &Path| {
        let real = path.canonicalize().ok()?;
        let is_safe = is_within(&real, session.folder()) || is_prose(&real);
        is_safe.then(|| markdown::read(&real))?.map(|source| Document::parse(&source).text)
    };
    loaded.nested.iter().map(|path| (path.clone(), text(path.as_ref()))).collect()
}

/// The start of the auto-memory's index.
pub(super) fn memory(session: &Session, loaded: &Loaded) -> Option<InstructionFile> {
    let is_off = is_set("CLAUDE_CODE_DISABLE_AUTO_MEMORY")
        || session.setup.setting("autoMemoryEnabled").is_some_and(|enabled| enabled == false);
    let path = match loaded.files.iter().find(|file| file.scope == Scope::AutoMem) {
        _ if is_off => return None,
        Some(file) => PathBuf::from(&file.path),
        None => Path::new(session.field("transcript_path")?).with_file_name("memory/MEMORY.md"),
    };
    let text = markdown::read(&path)?.lines().take(MAX_MEMORY_LINES).collect::<Vec<_>>().join("\n");
    let text = text[..text.floor_char_boundary(MAX_MEMORY_BYTES)].trim();
    (!text.is_empty()).then(|| labelled(&path, Scope::AutoMem, text.to_owned()))
}

struct Reader<'a> {
    session: &'a Session,
    loaded: &'a Loaded,
    /// The files that were already read, with symlinks resolved.
    seen: HashSet<PathBuf>,
    files: Vec<InstructionFile>,
}

#[derive(Clone, Copy)]
enum Reached {
    ByName,
    ByImport { hops: usize, from_changed_file: bool },
}

impl Reader<'_> {
    /// Adds a file and its imports. A project's file may not lead out of `base`.
    fn add(&mut self, path: &Path, scope: Scope, base: &Path, reached: Reached) {
        let Ok(real) = path.canonicalize() else { return };
        let (hops, from_changed_file) = match reached {
            Reached::ByName => (0, false),
            Reached::ByImport { hops, from_changed_file } => (hops, from_changed_file),
        };
        let setup = &self.session.setup;
        let is_changed = from_changed_file || self.has_changed(&real);
        let is_inside = matches!(scope, Scope::Managed | Scope::User)
            || is_within(&real, base)
            || setup.allows_external_imports();
        let is_admitted = if self.loaded.has(path) || self.loaded.has(&real) {
            is_inside || is_prose(&real)
        } else {
            // The client had a reason to pass over a file that was there as it is now.
            is_changed && is_inside && is_prose(&real)
        };
        let is_excluded = scope != Scope::Managed && setup.excludes_instructions(path);
        if !is_admitted || is_excluded || !self.seen.insert(real.clone()) {
            return;
        }
        let Some(document) = markdown::read(&real).map(|source| Document::parse(&source)) else {
            return;
        };
        if document.is_conditional && !self.loaded.has(path) {
            return;
        }
        if !document.text.is_empty() {
            self.files.push(labelled(path, scope, document.text));
        }
        if hops < MAX_IMPORT_HOPS {
            let reached = Reached::ByImport { hops: hops + 1, from_changed_file: is_changed };
            for import in document.imports {
                let import = match import.strip_prefix("~/").zip(std::env::home_dir()) {
                    Some((rest, home)) => home.join(rest),
                    None => real.with_file_name("").join(import),
                };
                let Ok(import) = import.canonicalize() else { continue };
                self.add(&import, scope, self.session.folder(), reached);
            }
        }
    }

    /// Whether the file was written or moved since the client listed its files.
    fn has_changed(&self, path: &Path) -> bool {
        let changed =
            path.metadata().map_or(0, |file| file.ctime() * 1_000 + file.ctime_nsec() / 1_000_000);
        self.loaded.since.is_none_or(|since| changed >= since.as_millisecond())
    }
}

/// Where the client looks, each with the folder that it belongs to.
fn candidates(session: &Session) -> Vec<(PathBuf, Scope, PathBuf)> {
    let mut found = Vec::new();
    let mut add = |folder: &Path, names: &[&str], scope| {
        for path in names.iter().map(|name| folder.join(name)) {
            let files =
                WalkDir::new(path).follow_links(true).max_depth(MAX_RULE_DEPTH).sort_by_file_name();
            let files =
                files.into_iter().take(MAX_RULE_FILES).flatten().map(|entry| entry.into_path());
            let files = files.filter(|file| file.extension().is_some_and(|kind| kind == "md"));
            found.extend(files.map(|file| (file, scope, folder.to_owned())));
        }
    };
    let reads = |source| session.setup.reads(source);
    add(setup::managed_dir(), &["CLAUDE.md", ".claude/rules"], Scope::Managed);
    if let Some(folder) = config_dir().filter(|_| reads("user")) {
        add(&folder, &["CLAUDE.md", "rules"], Scope::User);
    }
    // The checkout that holds a worktree has other versions of the same files.
    let outer =
        crate::app::hook::worktree(session.folder()).and_then(|tree| tree.ancestors().nth(3));
    let folders: Vec<_> = session.folder().ancestors().collect();
    for folder in folders.into_iter().rev() {
        if reads("project") && Some(folder) != outer {
            add(folder, &["CLAUDE.md", ".claude/CLAUDE.md", ".claude/rules"], Scope::Project);
        }
        if reads("local") {
            add(folder, &["CLAUDE.local.md"], Scope::Local);
        }
    }
    let has_own = found.iter().any(|(path, scope, base)| {
        *scope == Scope::Project
            && path.ends_with("CLAUDE.md")
            && Some(base) != std::env::home_dir().as_ref()
    });
    if !has_own && reads("project") {
        found.push((
            session.folder().join("AGENTS.md"),
            Scope::Project,
            session.folder().to_owned(),
        ));
    }
    found
}

/// Whether the client loaded the file through an import. Such a file holds only for as long as it
/// is imported.
fn was_imported(path: &Path, loaded: &Loaded) -> bool {
    let importers = loaded.files.iter().filter(|file| Path::new(&file.path) != path);
    let mut imports = importers.flat_map(|file| Document::parse(&file.content).imports);
    imports.any(|import| Path::new(&import).file_name() == path.file_name())
}

fn labelled(path: &Path, scope: Scope, text: String) -> InstructionFile {
    let label = match scope {
        Scope::Managed => "organization-managed policy instructions",
        Scope::User => "user's private global instructions for all projects",
        Scope::Project => "project instructions, checked into the codebase",
        Scope::Local => "user's private project instructions, not checked in",
        Scope::AutoMem => "user's auto-memory, persists across conversations",
        Scope::Other => "instructions",
    };
    InstructionFile { path: path.to_string_lossy().into_owned(), label: label.into(), text }
}

fn is_within(real: &Path, folder: &Path) -> bool {
    folder.canonicalize().is_ok_and(|folder| real.starts_with(folder))
}

/// Whether the file's name suggests prose, which a key file's or that of `.env` does not.
fn is_prose(real: &Path) -> bool {
    let kind = real.extension().unwrap_or_default();
    ["md", "markdown", "mdx", "mdc", "txt", "rst"]
        .iter()
        .any(|known| kind.eq_ignore_ascii_case(known))
}

fn is_set(variable: &str) -> bool {
    std::env::var(variable).is_ok_and(|value| env::is_true(&value))
}

const MAX_IMPORT_HOPS: usize = 4;
const MAX_RULE_DEPTH: usize = 8;
const MAX_RULE_FILES: usize = 2_000;
const MAX_MEMORY_LINES: usize = 200;
const MAX_MEMORY_BYTES: usize = 25_000;

//! The archive's versions: 1 had an FTS5 index, 2 has segments, and 3 adds where a turn went.
//!
//! `archive-2.db` holds [`TEXT`] with its index, which the small archives of the releases lack. It
//! never changes. It was made by `NEW_ARCHIVE_FIXTURE=archive-2.db cargo test formats::`.

use std::fs;
use std::path::Path;

use jiff::Timestamp;
use rusqlite::Connection;
use rusqlite::types::Value;
use store::archive::{Archive, Message};
use testkit::Home;

use crate::formats::fixtures;

const TEXT: &str = "Error[E0502]: we do not retry a 429 § Привет, мир 数据库连接超时了 🚀";

#[test]
fn an_archive_of_version_1_keeps_every_row_and_is_searched_before_and_after_its_new_index() {
    for release in ["0.1.0", "0.1.1", "0.2.0"] {
        let home = holding(&fixtures().join(release).join("archive.db"));
        let path = home.paths.archive();
        let contents = || ["turn", "message", "part", "claim"].map(|table| rows(&path, table));
        let before = contents();
        // A later version adds columns at the end of a row.
        let is_kept = |(old, new): (&Vec<Vec<Value>>, Vec<Vec<Value>>)| {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| new.starts_with(old))
        };
        let unindexed = home.run(&["recall", "quokka-7731"]).ok();
        assert!(unindexed.contains("echo quokka-7731"), "{release}");
        assert!(before.iter().zip(contents()).all(is_kept), "{release}");
        assert!(rows(&path, "sqlite_schema WHERE name LIKE 'gram%'").is_empty());

        add_and_index(&path, "");
        assert_eq!(rows(&path, "segment WHERE first_part = 1").len(), 1);
        assert_eq!(home.run(&["recall", "quokka-7731"]).ok(), unindexed);
    }
}

#[test]
fn the_index_of_version_2_answers_for_every_kind_of_term() {
    if let Some(name) = std::env::var_os("NEW_ARCHIVE_FIXTURE") {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("archive.db");
        add_and_index(&path, TEXT);
        let database = Connection::open(path).unwrap();
        database.pragma_update(None, "page_size", 1024).unwrap();
        database.execute("VACUUM INTO ?1", [fixtures().join(name).to_str()]).unwrap();
    }
    let home = holding(&fixtures().join("archive-2.db"));
    for query in ["§", "e0", "429", "[e0502]:", "приве", "超时", "连接超时", "🚀", "not retry a 4"]
    {
        let found = home.run(&["recall", query]).ok();
        assert!(found.starts_with("id ") && found.contains(TEXT), "{query}: {found}");
    }
    // A search finds a phrase by its words too, so only the bytes show that its terms are the same.
    let rebuilt = home.root.join("rebuilt.db");
    add_and_index(&rebuilt, TEXT);
    let postings = rows(&home.paths.archive(), "posting");
    assert!(!postings.is_empty() && postings == rows(&rebuilt, "posting"));
}

fn holding(fixture: &Path) -> Home {
    let home = Home::new("http://127.0.0.1:1");
    fs::copy(fixture, home.paths.archive()).unwrap();
    home
}

/// Blank text follows, since a little text waits for more before it is indexed.
fn add_and_index(path: &Path, text: &str) {
    let archive = Archive::open(Some(path)).unwrap();
    let message = |text| Message { role: "user".into(), text };
    let render = |_| vec![message(text.to_owned()), message(" ".repeat(64 << 10))];
    archive.add("session", &[[7; 16]], render, Timestamp::UNIX_EPOCH).unwrap();
    assert!(archive.index_next().unwrap());
}

fn rows(path: &Path, table: &str) -> Vec<Vec<Value>> {
    let database = Connection::open(path).unwrap();
    let mut select = database.prepare(&format!("SELECT * FROM {table}")).unwrap();
    let columns = select.column_count();
    let rows = select.query_map([], |row| (0..columns).map(|column| row.get(column)).collect());
    rows.unwrap().map(Result::unwrap).collect()
}

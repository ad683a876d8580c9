//! The archive, through its public calls.

#[path = "../../benches/archive/corpus.rs"]
mod corpus;
mod erasing;
#[path = "../../benches/recall/exam.rs"]
mod exam;
mod indexing;
#[path = "../../benches/recall/marking.rs"]
mod marking;
mod passages;
mod searching;
mod tree;

use jiff::Timestamp;
use pauseless_store::archive::{Archive, Hit, Key, MAX_RESULT_CHARS, Message, Scope};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

/// The keys of a chain in which each text is one turn.
fn keys(texts: &[impl AsRef<str>]) -> Vec<Key> {
    let mut digest = xxhash_rust::xxh3::Xxh3::new();
    let next = |text: &str| {
        digest.update(text.as_bytes());
        digest.update(&[0xff]);
        digest.digest128().to_le_bytes()
    };
    texts.iter().map(AsRef::as_ref).map(next).collect()
}

fn user(text: &str) -> Message {
    Message { role: "user".into(), text: text.into() }
}

fn add(archive: &Archive, session: &str, texts: &[impl AsRef<str>]) {
    archive.add(session, &keys(texts), |index| vec![user(texts[index].as_ref())], NOW).unwrap();
}

/// Indexes all that is stored. A little new text would wait for more, so this adds blank text.
fn index(archive: &Archive) {
    let key = fastrand::u128(..).to_le_bytes();
    archive.add("blank", &[key], |_| vec![user(&" ".repeat(64 << 10))], NOW).unwrap();
    assert!(archive.index_next().unwrap());
    while archive.index_next().unwrap() {}
}

fn holding(texts: &[impl AsRef<str>]) -> Archive {
    let archive = Archive::open(None).unwrap();
    add(&archive, "session", texts);
    archive
}

/// An archive that holds these texts without an index, and one that has indexed them.
fn before_and_after_indexing(texts: &[impl AsRef<str>]) -> [Archive; 2] {
    let indexed = holding(texts);
    index(&indexed);
    [holding(texts), indexed]
}

/// In small letters, with one space between words.
fn plain(text: &str) -> String {
    text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Those of every page that have all the words.
fn hits_in(archive: &Archive, query: &str, scope: Option<&Scope>) -> Vec<Hit> {
    let mut all = Vec::new();
    for page in 0.. {
        let found = archive.search(query, scope, MAX_RESULT_CHARS, page).unwrap();
        all.extend(found.hits.into_iter().filter(|hit| hit.lacks.is_empty()));
        if !found.more {
            break;
        }
    }
    all
}

fn hits(archive: &Archive, query: &str) -> Vec<Hit> {
    hits_in(archive, query, None)
}

fn snippets(archive: &Archive, query: &str) -> Vec<String> {
    hits(archive, query).into_iter().map(|hit| hit.snippet).collect()
}

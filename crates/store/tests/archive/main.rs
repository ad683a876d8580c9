//! The archive, through its public calls.

mod erasing;
mod searching;
mod tree;

use jiff::Timestamp;
use pauseless_store::archive::{Archive, Hit, Key, Message};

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

fn holding(texts: &[impl AsRef<str>]) -> Archive {
    let archive = Archive::open(None).unwrap();
    add(&archive, "session", texts);
    archive
}

fn hits(archive: &Archive, query: &str) -> Vec<Hit> {
    archive.search(query, None, 2000, 0).unwrap().hits
}

fn snippets(archive: &Archive, query: &str) -> Vec<String> {
    hits(archive, query).into_iter().map(|hit| hit.snippet).collect()
}

//! Text is found before, while and after it is indexed, and the index stays small.

use std::path::Path;

use rusqlite::Connection;

use super::corpus::Corpus;
use super::*;

#[test]
fn the_same_phrases_are_found_however_much_is_indexed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("archive.db");
    let archive = Archive::open(Some(&path)).unwrap();
    let (mut corpus, mut rng) = (Corpus::new(4, Vec::new()), fastrand::Rng::with_seed(4));
    let mut sessions = ["a", "b", "c"].map(|session| (session, Vec::new()));
    // Segments take turns with text that has none, since deleting `b` deletes its segments.
    for round in 0..7 {
        let (session, texts) = &mut sessions[round % 3];
        let start = texts.len();
        while texts[start..].iter().map(String::len).sum::<usize>() < 70_000 {
            let text: String = corpus.message().chars().take(9000).collect();
            texts.push(format!("{text} marker-{session}{}-end", texts.len()));
        }
        add(&archive, session, texts);
        if round < 6 {
            assert!(archive.index_next().unwrap() && !archive.index_next().unwrap());
        }
    }
    archive.forget(&["b"]).unwrap();
    assert_eq!(segments(&path), 4);
    loop {
        for (session, texts) in [&sessions[0], &sessions[2]] {
            let scope = archive.scope_of_session(session).unwrap();
            for _ in 0..12 {
                let at = rng.usize(..texts.len());
                let marker = format!("marker-{session}{at}-end");
                let skipped = texts[at].chars().skip(rng.usize(..texts[at].chars().count() - 2));
                let piece: String = skipped.take(rng.usize(1..30)).collect();
                for (query, scope) in [(&marker, None), (&marker, Some(&scope)), (&piece, None)] {
                    if !plain(query).is_empty() {
                        let found = archive.search(query, scope, MAX_RESULT_CHARS, 0).unwrap();
                        assert!(plain(&found.hits[0].snippet).contains(&plain(query)), "{query:?}");
                    }
                }
            }
        }
        assert!(snippets(&archive, "marker-b1-end").is_empty());
        if !archive.index_next().unwrap() {
            break;
        }
    }
    assert_eq!(segments(&path), 5);
}

#[test]
fn small_segments_are_joined_and_a_segment_takes_a_bounded_number_of_parts() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("archive.db");
    let archive = Archive::open(Some(&path)).unwrap();
    for session in 0..26 {
        add(&archive, &session.to_string(), &[format!("word{session}x{}", " ".repeat(66_000))]);
        while archive.index_next().unwrap() {}
    }
    assert_eq!(segments(&path), 2);
    let mut messages = vec![user(""); 66_000];
    (messages[64_000], messages[65_999]) = (user("word26x"), user("word27x"));
    archive.add("many", &keys(&["many"]), |_| messages.clone(), NOW).unwrap();
    while archive.index_next().unwrap() {}
    assert_eq!(segments(&path), 1);
    for number in 0..28 {
        assert_eq!(hits(&archive, &format!("word{number}x")).len(), 1, "{number}");
    }
}

#[test]
fn text_that_is_forgotten_while_it_is_indexed_gets_no_postings() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("archive.db");
    let archive = Archive::open(Some(&path)).unwrap();
    add(&archive, "goes", &["a secret ".repeat(8000)]);
    // The deletion is not committed until the segment has been planned from the text.
    let other = Connection::open(&path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE; DELETE FROM part WHERE id = 1").unwrap();
    std::thread::scope(|threads| {
        let indexing = threads.spawn(|| archive.index_next().unwrap());
        std::thread::sleep(std::time::Duration::from_secs(1));
        other.execute_batch("COMMIT").unwrap();
        assert!(indexing.join().unwrap());
    });
    let sql = "SELECT count(*) FROM segment WHERE first_part = 1";
    assert_eq!(other.query_row(sql, [], |row| row.get(0)), Ok(0));
}

#[test]
fn a_damaged_index_is_an_error_with_a_remedy() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("archive.db");
    let archive = Archive::open(Some(&path)).unwrap();
    add(&archive, "session", &["needle"]);
    index(&archive);
    Connection::open(&path).unwrap().execute("UPDATE posting SET lists = x'00'", []).unwrap();
    let error = archive.search("needle", None, MAX_RESULT_CHARS, 0).unwrap_err();
    assert!(error.to_string().contains("move it away"), "{error}");
}

fn segments(path: &Path) -> i64 {
    let sql = "SELECT count(*) FROM segment";
    Connection::open(path).unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
}

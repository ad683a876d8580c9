//! What a query finds, in which order, and reading it.

use std::collections::BTreeSet;

use fastrand::Rng;
use pauseless_store::archive::{Error, LAST_ID_ON_DISK, Request, Stream};

use super::*;

#[test]
fn any_piece_of_text_is_found_and_no_query_is_syntax() {
    let cases = [
        ("see src/gateway/relay.rs:42", "WAY/relay.rs:4"),
        ("error[E0502]: cannot borrow", "error[e0502]:"),
        ("数据库连接超时了", "超时"),
        ("設定を変更", "を"),
        ("ΟΔΟΣ", "οδος"),
        ("ПРИВЕТ", "пр"),
        ("İstanbul", "istanbul"),
        ("shipped 🚀", "🚀"),
        ("say \"hi", "\""),
        ("2 * 3", "*"),
        ("git --force", "-"),
        ("NEAR(p q)", "NEAR("),
        ("this OR that", "OR that"),
        ("nul\0byte", "\0"),
        ("100%", "%"),
        ("snake_case", "_"),
        ("it's", "'"),
        ("^{terms}", "^{terms}"),
    ];
    for archive in before_and_after_indexing(&cases.map(|(text, _)| text)) {
        for (text, query) in cases {
            assert_eq!(snippets(&archive, query), [text], "{query:?}");
        }
        for absent in ["§", "时超", "rel*", "hi OR forth", "s_c%", "nul\0x"] {
            assert_eq!(hits(&archive, absent), [], "{absent:?}");
        }
    }
}

#[test]
fn bad_requests_are_refused() {
    let archive = holding(&["text"]);
    let search = |query: &str| archive.search(query, None, MAX_RESULT_CHARS, 0);
    assert!(matches!(search(" \n\u{3000}"), Err(Error::EmptyQuery)));
    assert!(matches!(search(&"語".repeat(501)), Err(Error::LongQuery(501))));
    let many = Request { queries: vec!["text".into(); 7], ..Request::default() };
    assert!(matches!(archive.recall(&many, None), Err(Error::ManyQueries(7))));
    assert_eq!(archive.search("text", None, 0, usize::MAX).unwrap().hits, []);
    let id = hits(&archive, "text")[0].message.id;
    assert!(matches!(archive.read(id, None, usize::MAX), Err(Error::Offset { chars: 4, .. })));
    assert_eq!(archive.read(i64::MAX, None, 0).unwrap(), None);
}

#[test]
fn an_old_phrase_beats_many_newer_matches_and_no_page_repeats_a_hit() {
    let mut texts = vec!["the Retry\n    budget is three".to_owned()];
    texts.extend((0..700).map(|number| format!("budget {number} for a retry")));
    for archive in before_and_after_indexing(&texts) {
        let all = snippets(&archive, "retry budget");
        assert_eq!((&all[0], &all[1]), (&texts[0], &texts[700]));
        assert!(all.len() > 100 && BTreeSet::from_iter(&all).len() == all.len());
    }
}

#[test]
fn whole_words_close_words_and_the_typed_case_rank_first() {
    let best_first = ["the Id is 7", "the id is 8", "a wIdth of 9"];
    assert_eq!(snippets(&holding(&best_first), "Id"), best_first);
    let padding = "-".repeat(90);
    let best_first = [format!("port and host {padding}"), format!("port {padding} host")];
    assert_eq!(snippets(&holding(&best_first), "host port"), best_first);
}

#[test]
fn the_longest_phrase_is_found_across_every_cut_of_a_long_message() {
    let phrase: String = ('一'..).take(500).collect();
    for lead in [5499, 5500, 5999, 6000, 6101, 11_999] {
        let text = format!("{}{phrase}{}", "é ".repeat(lead / 2), "x".repeat(7000));
        for archive in before_and_after_indexing(&[text]) {
            let found = hits(&archive, &phrase);
            assert!(found.len() == 1 && found[0].snippet.contains(&phrase), "{lead}");
        }
    }
}

#[test]
fn pages_are_bounded_and_add_up_to_the_message() {
    for chars in [0, 1, 6000, 12_000, 12_001, 40_000] {
        let text: String = "a語🚀\0\r\né".chars().cycle().take(chars).collect();
        let archive = holding(&["first", &text]);
        let first = hits(&archive, "first")[0].message.id;
        let id = archive.read(first, None, 0).unwrap().unwrap().after.unwrap();
        let (mut read, mut next) = (String::new(), Some(0));
        while let Some(offset) = next {
            let page = archive.read(id, None, offset).unwrap().unwrap();
            assert!(page.to_string().chars().count() <= MAX_RESULT_CHARS);
            assert_eq!((page.message.chars, page.before, page.after), (chars, Some(first), None));
            read += &page.text;
            next = page.next_offset;
        }
        assert_eq!(read, text);
    }
}

#[test]
fn a_text_that_comes_in_pieces_is_stored_as_the_whole_is() {
    let mut rng = Rng::with_seed(5);
    for count in [1, 3, 40, 400] {
        let pieces: Vec<_> =
            (0..count).map(|at| format!("{at}語🚀 ").repeat(rng.usize(..30_000 / count))).collect();
        let (whole, streamed) = (holding(&[pieces.concat()]), Archive::open(None).unwrap());
        let stream = |_| {
            vec![Stream { role: "user".into(), bytes: 0, pieces: Box::new(pieces.iter().cloned()) }]
        };
        streamed.add("session", &keys(&["any"]), stream, NOW).unwrap();
        for offset in (0..pieces.concat().chars().count()).step_by(5000) {
            let read = |archive: &Archive| {
                archive.read(LAST_ID_ON_DISK + 1, None, offset).unwrap().unwrap()
            };
            assert_eq!(read(&streamed), read(&whole));
        }
    }
}

#[test]
fn a_scope_is_searched_whole_across_long_stretches_of_other_conversations() {
    let archive = Archive::open(None).unwrap();
    let scattered = |name: &str| format!("alpha {name} {} omega", ".".repeat(14_000));
    let mut own = Vec::new();
    for round in 0..3 {
        own.extend([format!("alpha omega {round}"), scattered("own")]);
        add(&archive, "own", &own);
        let mut other = vec![scattered(&round.to_string())];
        other.resize(1100, "alpha omega".into());
        add(&archive, "other", &other);
        if round < 2 {
            index(&archive);
        }
    }
    let scope = archive.scope(&keys(&own)).unwrap();
    let found = hits_in(&archive, "alpha omega", Some(&scope));
    let snippets: Vec<_> = found.iter().map(|hit| hit.snippet.as_str()).collect();
    assert_eq!(snippets, ["alpha omega 2", "alpha omega 1", "alpha omega 0"]);
}

#[test]
fn search_agrees_with_scanning_the_text() {
    let mut rng = Rng::with_seed(7);
    let alphabet: Vec<_> = "abcdeABéÉ語文._/  \n".chars().collect();
    let mut random = |most| (0..rng.usize(1..most)).map(|_| alphabet[rng.usize(..17)]).collect();
    let texts: Vec<String> = (0..30).map(|at| random([40, 900, 20_000][at % 3])).collect();
    let plain_texts: Vec<_> = texts.iter().map(|text| plain(text)).collect();
    let archive = Archive::open(None).unwrap();
    for (number, text) in texts.iter().enumerate() {
        add(&archive, &number.to_string(), &[text]);
    }
    for round in 0..240 {
        if round == 60 {
            index(&archive);
        }
        let source: Vec<_> = texts[rng.usize(..30)].chars().collect();
        let piece = source[rng.usize(..source.len())..].iter().take(rng.usize(1..10));
        let query = piece.collect::<String>() + "a";
        let phrase = plain(&query);
        let expected: BTreeSet<_> =
            (0..30).filter(|at| plain_texts[*at].contains(&phrase)).collect();
        // With this much room a page has eight hits, and those with the phrase come first.
        let found = archive.search(&query, None, usize::MAX, 0).unwrap().hits;
        let has_phrase: Vec<_> =
            found.iter().map(|hit| plain(&hit.snippet).contains(&phrase)).collect();
        assert!(has_phrase.iter().take(expected.len().min(4)).all(|has| *has), "{query:?}");
        assert!(has_phrase.len() >= expected.len().min(4), "{query:?}");
        for (hit, has_phrase) in found.iter().zip(has_phrase) {
            let at: usize = hit.message.session.parse().unwrap();
            assert!(!has_phrase || expected.contains(&at), "{query:?}");
            let verbatim = texts[at].chars().skip(hit.offset).take(hit.snippet.chars().count());
            assert!(verbatim.eq(hit.snippet.chars()), "{query:?}");
        }
    }
}

#[test]
fn opening_and_reading_do_not_wait_for_a_write() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("archive.db");
    let archive = Archive::open(Some(&path)).unwrap();
    add(&archive, "session", &["needle"]);
    let other = rusqlite::Connection::open(&path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    std::thread::scope(|threads| {
        let (rendered, wait) = std::sync::mpsc::channel();
        let render = move |_| {
            rendered.send(()).unwrap();
            vec![user("second needle")]
        };
        threads.spawn(|| archive.add("second", &keys(&["second"]), render, NOW).unwrap());
        wait.recv().unwrap();
        assert_eq!(snippets(&Archive::open(Some(&path)).unwrap(), "needle"), ["needle"]);
        assert_eq!(snippets(&archive, "needle"), ["needle"]);
        other.execute_batch("COMMIT").unwrap();
    });
    assert_eq!(hits(&archive, "needle").len(), 2);
}

//! What a query finds, in which order, and reading it.

use std::collections::BTreeSet;

use fastrand::Rng;
use pauseless_store::archive::Error;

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
    let archive = holding(&cases.map(|(text, _)| text));
    for (text, query) in cases {
        assert_eq!(snippets(&archive, query), [text], "{query:?}");
    }
    for absent in ["§", "时超", "rel*", "hi OR force", "s_c%", "nul\0x"] {
        assert_eq!(hits(&archive, absent), [], "{absent:?}");
    }
}

#[test]
fn bad_requests_are_refused() {
    let archive = holding(&["text"]);
    let search = |query: &str, limit, page| archive.search(query, None, limit, page);
    assert!(matches!(search(" \n\u{3000}", 10, 0), Err(Error::EmptyQuery)));
    assert!(matches!(search(&"語".repeat(501), 10, 0), Err(Error::LongQuery(501))));
    for (limit, page) in [(0, 0), (2001, 0), (10, 200), (usize::MAX, usize::MAX)] {
        assert!(matches!(search("text", limit, page), Err(Error::HitRange)));
    }
    let id = hits(&archive, "text")[0].message.id;
    assert!(matches!(archive.read(id, None, usize::MAX), Err(Error::Offset { chars: 4, .. })));
    assert_eq!(archive.read(i64::MAX, None, 0).unwrap(), None);
}

#[test]
fn an_old_phrase_beats_many_newer_matches_and_pages_cover_them_all() {
    let mut texts = vec!["the Retry\n    budget is three".to_owned()];
    texts.extend((0..700).map(|number| format!("budget {number} for a retry")));
    let archive = holding(&texts);
    let all = hits(&archive, "retry budget");
    assert_eq!((all.len(), &all[0].snippet), (701, &texts[0]));
    for (page, expected) in all.chunks(250).enumerate() {
        let found = archive.search("retry budget", None, 250, page).unwrap();
        assert_eq!((&found.hits[..], found.more), (expected, page < 2));
    }
}

#[test]
fn whole_words_close_words_and_the_typed_case_rank_first_and_repeats_last() {
    let best_first = ["the Id is 7", "the id is 8", "a wIdth of 9"];
    assert_eq!(snippets(&holding(&best_first), "Id"), best_first);
    let padding = "-".repeat(90);
    let best_first = [format!("port and host {padding}"), format!("port {padding} host")];
    assert_eq!(snippets(&holding(&best_first), "host port"), best_first);
    let archive = holding(&["port 1", "port 2", "port 2"]);
    assert_eq!(snippets(&archive, "port"), ["port 2", "port 1", "port 2"]);
}

#[test]
fn the_longest_phrase_is_found_across_every_cut_of_a_long_message() {
    let phrase: String = ('一'..).take(500).collect();
    for lead in [5499, 5500, 5999, 6000, 6101, 11_999] {
        let archive = holding(&[format!("{}{phrase}{}", "é ".repeat(lead / 2), "x".repeat(7000))]);
        let found = hits(&archive, &phrase);
        assert_eq!((found.len(), found[0].offset), (1, lead / 2 * 2 - 100));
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
            assert_eq!(page.text.chars().count(), (chars - offset).min(12_000));
            assert_eq!((page.message.chars, page.before, page.after), (chars, Some(first), None));
            read += &page.text;
            next = page.next_offset;
        }
        assert_eq!(read, text);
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
    }
    let scope = archive.scope(&keys(&own)).unwrap();
    let found = archive.search("alpha omega", Some(&scope), 100, 0).unwrap().hits;
    assert!(found.iter().all(|hit| hit.message.session == "own"));
    let long: Vec<_> = found.iter().map(|hit| hit.message.chars > 14_000).collect();
    assert_eq!(long, [false, false, false, true, true, true]);
}

#[test]
fn search_agrees_with_scanning_the_text() {
    let mut rng = Rng::with_seed(7);
    let alphabet: Vec<_> = "abcdeABéÉ語文._/  \n".chars().collect();
    let mut random = |most| (0..rng.usize(1..most)).map(|_| alphabet[rng.usize(..17)]).collect();
    let texts: Vec<String> = (0..30).map(|at| random([40, 900, 20_000][at % 3])).collect();
    let plain = |text: &str| text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
    let plain_texts: Vec<_> = texts.iter().map(|text| plain(text)).collect();
    let archive = Archive::open(None).unwrap();
    for (number, text) in texts.iter().enumerate() {
        add(&archive, &number.to_string(), &[text]);
    }
    for _ in 0..120 {
        let source: Vec<_> = texts[rng.usize(..30)].chars().collect();
        let pieces = (0..rng.usize(1..4)).map(|_| {
            source[rng.usize(..source.len())..].iter().take(rng.usize(1..10)).collect::<String>()
        });
        let query = pieces.collect::<Vec<_>>().join(" ") + "a";
        let phrase = plain(&query);
        let has_all = |&at: &usize| phrase.split(' ').all(|word| plain_texts[at].contains(word));
        let found = hits(&archive, &query);
        let order: Vec<usize> = found.iter().flat_map(|hit| hit.message.session.parse()).collect();
        let expected: BTreeSet<_> = (0..30).filter(has_all).collect();
        assert_eq!(order.len(), expected.len(), "{query:?}");
        assert_eq!(BTreeSet::from_iter(order.clone()), expected, "{query:?}");
        assert!(order.is_sorted_by_key(|&at| !plain_texts[at].contains(&phrase)), "{query:?}");
        for (hit, at) in found.iter().zip(order) {
            assert!(texts[at].chars().skip(hit.offset).take(300).eq(hit.snippet.chars()));
            assert!(phrase.split(' ').any(|word| plain(&hit.snippet).contains(word)), "{query:?}");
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

//! What expiring and forgetting leave in the files.

use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use memchr::memmem;

use super::*;

#[test]
fn forgotten_text_leaves_the_file_the_wal_and_the_index() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("archive.db");
    let archive = Archive::open(Some(&path)).unwrap();
    let mut rng = Rng::with_seed(3);
    // Interleaved, so that the sessions share pages, and rows move as their neighbours go.
    let mut chains = ["hunter2", "swordfish", "letmein"].map(|secret| (secret, Vec::new()));
    for _ in 0..150 {
        for (secret, texts) in &mut chains {
            texts.push(format!("{secret} {}", rng.u32(..)).repeat(rng.usize(1..40)));
            add(&archive, secret, texts);
        }
    }
    index(&archive);
    let holds = |secret: &str| memmem::find(&files(folder.path()), secret.as_bytes()).is_some();
    for (secret, _) in &chains[..2] {
        let (size, index_size) = (archive.size().unwrap(), index_bytes(&path));
        assert!(holds(secret));
        assert_eq!(archive.forget(&[secret]).unwrap().deleted.messages, 150);
        assert!(!holds(secret), "{secret}");
        assert_eq!(index_bytes(&path), 0);
        while archive.index_next().unwrap() {}
        assert!(fs_err::metadata(&path).unwrap().len() < size);
        assert!((1..index_size).contains(&index_bytes(&path)));
    }
    for text in &chains[2].1 {
        let found = archive.search(&text[..text.len().min(18)], None, MAX_RESULT_CHARS, 0).unwrap();
        assert_eq!(found.hits[0].snippet, *text);
    }
    assert_eq!(archive.forget_all().unwrap().messages, 151);
    assert!(!holds("letmein"));
    assert_eq!(index_bytes(&path), 0);
}

/// The index holds n-grams in a code, which a look at the bytes would not recognise.
#[test]
fn the_index_after_forgetting_is_that_of_an_archive_that_never_had_the_text() {
    let folder = tempfile::tempdir().unwrap();
    let [alone, beside] = [0, 400_000].map(|secret_bytes| {
        let path = folder.path().join(format!("{secret_bytes}.db"));
        let archive = Archive::open(Some(&path)).unwrap();
        add(&archive, "stays", &[noise(2, 70_000)]);
        add(&archive, "goes", &[noise(1, secret_bytes)]);
        assert!(archive.index_next().unwrap());
        archive.forget(&["goes"]).unwrap();
        assert!(archive.index_next().unwrap());
        index_bytes(&path)
    });
    assert!(alone > 0);
    assert_eq!(alone, beside);
}

#[test]
fn the_cap_drops_the_least_recently_used_but_nothing_live() {
    let folder = tempfile::tempdir().unwrap();
    let archive = Archive::open(Some(&folder.path().join("archive.db"))).unwrap();
    for (seed, (session, used)) in (0..).zip([("new", 4), ("live", 1), ("old", 2), ("middle", 3)]) {
        let texts = [format!("marker! {}", noise(seed, 70_000))];
        add(&archive, session, &texts);
        assert!(archive.index_next().unwrap());
        archive
            .add(
                session,
                &keys(&texts),
                |_| -> Vec<Message> { unreachable!() },
                Timestamp::from_second(used).unwrap(),
            )
            .unwrap();
    }
    let left_under = |cap| {
        archive.expire(NOW, Duration::MAX, cap, &["live"]).unwrap();
        hits(&archive, "marker!").into_iter().map(|hit| hit.message.session).collect::<Vec<_>>()
    };
    let size = archive.size().unwrap();
    assert_eq!(left_under(size).len(), 4);
    assert_eq!(left_under(size - 1), ["middle", "live", "new"]);
    assert!((files(folder.path()).len() as u64) < size);
    assert_eq!(left_under(0), ["live"]);
}

#[test]
fn the_id_of_a_forgotten_message_never_names_another() {
    let archive = holding(&["first"]);
    let (id, scope) = (hits(&archive, "first")[0].message.id, archive.scope(&keys(&["first"])));
    archive.forget_all().unwrap();
    add(&archive, "other", &["second"]);
    assert_eq!(archive.read(id, None, 0).unwrap(), None);
    assert_eq!(archive.search("second", Some(&scope.unwrap()), 1, 0).unwrap().hits, []);
}

#[test]
fn a_chain_whose_start_is_forgotten_during_its_adding_is_stored_whole() {
    let texts = ["turn a", "turn b", "turn c"];
    let archive = holding(&texts[..2]);
    let render = |index: usize| {
        archive.forget(&["session"]).unwrap();
        vec![user(texts[index])]
    };
    archive.add("fork", &keys(&texts), render, NOW).unwrap();
    let scope = archive.scope_of_session("fork").unwrap();
    assert_eq!(archive.search("turn", Some(&scope), MAX_RESULT_CHARS, 0).unwrap().hits.len(), 3);
}

fn noise(seed: u64, bytes: usize) -> String {
    let mut rng = Rng::with_seed(seed);
    (0..bytes).map(|_| rng.alphanumeric()).collect()
}

fn files(folder: &Path) -> Vec<u8> {
    let paths = fs_err::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    // Closing the shared-memory file would drop SQLite's locks on it, and it holds no text.
    let paths = paths.filter(|path| !path.to_string_lossy().ends_with("-shm"));
    paths.flat_map(|path| fs_err::read(path).unwrap()).collect()
}

fn index_bytes(path: &Path) -> i64 {
    let sql = "SELECT coalesce(sum(length(lists)), 0) FROM posting";
    rusqlite::Connection::open(path).unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
}

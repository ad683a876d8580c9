//! Call ids, which take another form at each provider.
//!
//! Whatever its form, an id keeps its last nine letters and digits, which are random. By those a
//! call is the same in every simulator of the process, and the model finds its label again.

use std::collections::HashMap;
use std::sync::LazyLock;

use parking_lot::Mutex;

pub(crate) fn random_part(id: &str) -> String {
    let plain: String = id.chars().filter(char::is_ascii_alphanumeric).collect();
    plain[plain.len().saturating_sub(SHORT_ID_CHARS)..].into()
}

pub(crate) fn remember(id: &str) {
    let [new, old] = &mut *MADE.lock();
    if new.len() >= MAX_IDS {
        *old = std::mem::take(new);
    }
    new.insert(random_part(id), id.into());
}

/// The id as the model made it, if that was not long ago.
pub(crate) fn as_made(id: &str) -> Option<String> {
    let part = random_part(id);
    MADE.lock().iter().find_map(|ids| ids.get(&part).cloned())
}

pub(super) const SHORT_ID_CHARS: usize = 9;
const MAX_IDS: usize = 50_000;

/// The newer ones, and those before them.
static MADE: LazyLock<Mutex<[HashMap<String, String>; 2]>> = LazyLock::new(Mutex::default);

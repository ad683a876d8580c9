//! The notice that tells a new user what the gateway does on their account, and how to turn that
//! off.

use config::{Paths, Settings, files};

/// Returns the notice on the first call for this data folder, and `None` on later calls.
pub fn once(paths: &Paths, settings: &Settings) -> Option<String> {
    let marker = paths.introduced();
    if marker.exists() {
        return None;
    }
    _ = files::write_private(&marker, b"");
    Some(format!(
        "before your first session, said once:\n\
         It makes requests of its own on your login or key: summaries, and reads that keep an idle\n\
         session's cache warm. Idle work stops at {} a day, or a plan's equivalent.\n\
         \x20 both off          pauseless config set compaction.enabled false\n\
         \x20 idle work off     pauseless config set idle.mode off\n\
         In a repository with a HANDOFF.md of yours, it also writes a handoff when a session ends.\n\
         \x20 off               pauseless config set handoff.enabled false\n\
         It stores all conversation text on this computer, in {}\n\
         The model can search earlier sessions of the same repository and account.\n\
         \x20 that search off   pauseless config set storage.recall conversation\n\
         \x20 storage off       pauseless config set storage.enabled false\n\
         \x20 delete it         pauseless forget --all\n\
         It can show the context in Claude Code's status line, if you have none of your own.\n\
         \x20 on                pauseless config set compaction.status_line true",
        settings.idle.daily_cap,
        paths.data.display()
    ))
}

/// Makes the next call of [`once`] return the notice again.
pub fn show_again(paths: &Paths) {
    _ = fs_err::remove_file(paths.introduced());
}

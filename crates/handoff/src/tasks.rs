//! The tasks of handoffs that were written earlier. They are conversation text, which no job stores.

use crate::commit::SUBJECT;
use crate::{File, Git, Section};

/// For each section's id and commit, its task: from the file, or else from the commit's message.
pub async fn find_tasks(git: &Git, written: Vec<(&str, Option<&str>)>) -> Vec<Option<String>> {
    let root = git.root.clone();
    let read = move || anyhow::Ok(Section::split(&File::open(&root)?.read()?).0);
    let sections = host::blocking(read).await.unwrap_or_default();
    let mut tasks = Vec::new();
    for (id, commit) in written {
        let task = match (sections.iter().find(|section| section.id == id), commit) {
            (Some(section), _) => Some(section.task().to_owned()),
            (None, Some(commit)) => {
                let log = ["log", "-1", "--no-show-signature", "--format=%s", commit, "--"];
                let subject = git.text(&log).await.unwrap_or_default();
                subject.split_once(SUBJECT).map(|(_, task)| task.to_owned())
            }
            (None, None) => None,
        };
        // The user may have edited either.
        tasks.push(task.map(|task| mask::mask(&task)));
    }
    tasks
}

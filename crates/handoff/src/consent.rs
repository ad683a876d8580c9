//! Whether the user wants handoffs written in a repository. A HANDOFF.md may come with anyone's
//! clone, and must not be enough to spend the user's money and commit in their name.

use crate::commit::SUBJECT;
use crate::{Git, NAME};

/// The git setting that `handoff init` makes. Where it is set, it decides.
pub const SETTING: &str = "pauseless.handoff";

/// True if [`SETTING`] says so, or the user made the file or has committed to it.
pub async fn has_consent(git: &Git) -> anyhow::Result<bool> {
    // A value that is no boolean is printed as it is, and counts as a no.
    if let Ok(value) = git.text(&["config", "--type=bool-or-str", SETTING]).await {
        return Ok(value == "true");
    }
    // On a branch with no commit yet, this finds none and does not fail.
    let last = ["rev-list", "-1", "--ignore-missing", "HEAD", "--", NAME];
    if git.text(&last).await?.is_empty() {
        return Ok(true);
    }
    let Ok(identity) =
        git.text(&["-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT"]).await
    else {
        return Ok(false);
    };
    let email = identity.split(['<', '>']).nth(1).unwrap_or_default();
    let author = format!("--author=<{email}>");
    let own_commits = async |filter: &[&str]| {
        let log = ["log", "-1", "--no-show-signature", "--format=%h", "-F", "-i", &author];
        git.text(&[&log, filter, &["--", NAME]].concat()).await.map(|found| !found.is_empty())
    };
    // Our own commits bear the user's name, so one of them counts only if it added the file.
    Ok(own_commits(&["--diff-filter=A"]).await?
        || own_commits(&["--invert-grep", &format!("--grep={SUBJECT}")]).await?)
}

pub async fn give_consent(git: &Git) -> anyhow::Result<()> {
    git.text(&["config", "--local", SETTING, "true"]).await.map(drop)
}

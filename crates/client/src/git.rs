//! The snapshot of git that a swap restates.

use std::path::Path;
use std::time::Duration;

use conversation::GitState;
use tokio::process::Command;

/// `None` outside a repository.
pub async fn state(folder: &Path) -> Option<GitState> {
    if !config::checkout::work_tree(folder).join(".git").exists() {
        return None;
    }
    let git = async |args: &[&str], limit| {
        let mut git = Command::new("git");
        git.current_dir(folder)
            .args(["--no-optional-locks", "-c", "color.status=false"])
            .args(args);
        let output = host::program::output(&mut git, b"", limit).await.ok()?;
        let text = String::from_utf8_lossy(output.stdout.trim_ascii_end());
        let cut = text.floor_char_boundary(MAX_OUTPUT_BYTES);
        let more = if cut < text.len() { "\n… (cut short)" } else { "" };
        output.status.success().then(|| format!("{}{more}", &text[..cut]))
    };
    let (branch, status, commits) = tokio::join!(
        git(&["branch", "--show-current"], MAX_WAIT),
        git(&["status", "--short"], MAX_STATUS_WAIT),
        git(&["log", "-5", "--no-show-signature", "--format=%h %s"], MAX_WAIT),
    );
    let branch = branch.map(|name| if name.is_empty() { "HEAD".into() } else { name })?;
    Some(GitState { branch, status, commits: commits.unwrap_or_default() })
}

/// A request waits meanwhile, and the status of a large repository can take many seconds.
const MAX_STATUS_WAIT: Duration = Duration::from_millis(500);
const MAX_WAIT: Duration = Duration::from_secs(1);
const MAX_OUTPUT_BYTES: usize = 2_000;

//! Desktop notifications.

use std::process::{Command, Stdio};

/// Shows a notification, and returns whether the system took it. It blocks for a moment.
pub fn notify(title: &str, text: &str) -> bool {
    let mut command;
    if cfg!(target_os = "macos") {
        // As arguments, the texts are never read as AppleScript.
        command = Command::new("osascript");
        let show = "display notification (item 2 of argv) with title (item 1 of argv)";
        command.args(["-e", "on run argv", "-e", show, "-e", "end run", "--", title, text]);
    } else {
        // Notification servers read the body as markup.
        command = Command::new("notify-send");
        let text = text.replace('\\', "\\\\").replace('&', "&amp;").replace('<', "&lt;");
        command.args(["--app-name=pauseless", "--", title, &text]);
    }
    let quiet = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    quiet.status().is_ok_and(|status| status.success())
}

//! Desktop notifications.

use crate::program::{self, AT_ONCE, command};

/// Shows a notification, where the system takes one.
pub async fn notify(title: String, text: String) {
    let mut command = if cfg!(target_os = "macos") {
        // As arguments, the texts are never read as AppleScript.
        let show = "display notification (item 2 of argv) with title (item 1 of argv)";
        command(
            "osascript",
            &["-e", "on run argv", "-e", show, "-e", "end run", "--", &title, &text],
        )
    } else {
        // Notification servers read the body as markup.
        let text = text.replace('\\', "\\\\").replace('&', "&amp;").replace('<', "&lt;");
        command("notify-send", &["--app-name=pauseless", "--", &title, &text])
    };
    _ = program::status(&mut command, b"", AT_ONCE).await;
}

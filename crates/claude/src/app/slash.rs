//! Our slash commands. The prompt hook answers them, so they cost nothing and the model never sees
//! them. Their files only make Claude Code offer them.

use std::io;
use std::path::{Path, PathBuf};

use client::hook::COMMAND_PREFIX;
use config::Paths;
use control::session::SessionCommand;

use crate::app::generated::write_if_changed;

/// Parses the session command in a prompt such as `/pauseless:compact --focus the parser`.
pub fn parse(prompt: &str) -> Option<SessionCommand> {
    let (name, rest) = split(prompt)?;
    let argument = match name {
        // Any other text may be a prompt, or a remark, and must not buy a summary.
        "compact" if !rest.is_empty() => {
            rest.strip_prefix("--focus")?.strip_prefix([' ', '=', '\n'])?.trim_start()
        }
        _ => rest,
    };
    client::hook::command(name, argument)
}

/// What to tell a user who has typed one of our commands with text that it does not take.
pub fn misuse(prompt: &str) -> Option<String> {
    let (name, _) = split(prompt)?;
    let (_, hint, _) = COMMANDS.iter().find(|(known, ..)| *known == name)?;
    let command = format!("{COMMAND_PREFIX}{name}");
    if !hint.is_empty() && !hint.starts_with('[') {
        return parse(prompt)
            .is_none()
            .then(|| format!("nothing was done. Type `{command} {hint}`."));
    }
    let forms = match hint.trim_matches(['[', ']']) {
        "" => format!("`{command}` alone"),
        argument => format!("`{command}` alone, or `{command} {argument}`"),
    };
    let text = format!(
        "nothing was done, since the command takes no other text. Type {forms}. Send a prompt \
         for the model separately."
    );
    parse(prompt).is_none().then_some(text)
}

/// The name of the command, and what follows it.
fn split(prompt: &str) -> Option<(&str, &str)> {
    let command = prompt.trim().strip_prefix(COMMAND_PREFIX)?;
    let (name, rest) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    Some((name, rest.trim()))
}

/// The name and the text of each command's file.
pub fn files() -> impl Iterator<Item = (String, String)> {
    COMMANDS.iter().map(|(name, hint, description)| {
        let text = format!(
            "---\ndescription: {description}\nargument-hint: \"{hint}\"\ndisable-model-invocation: true\n---\n\
             The hook that answers this command did not run. Do nothing but tell the user to run \
             `pauseless {name}` in a terminal.\n"
        );
        (format!("{name}.md"), text)
    })
}

/// Where `enable` puts the files, under the client's own folder. The last name is their prefix.
pub fn folder(config_dir: &Path) -> PathBuf {
    config_dir.join("commands/pauseless")
}

/// A plugin that holds the commands, in our own folder.
pub fn plugin(paths: &Paths) -> io::Result<PathBuf> {
    let dir = paths.plugin();
    let manifest = serde_json::json!({ "name": "pauseless", "version": control::VERSION });
    write_if_changed(&dir.join(".claude-plugin/plugin.json"), &manifest.to_string())?;
    files()
        .try_for_each(|(name, text)| write_if_changed(&dir.join("commands").join(name), &text))?;
    Ok(dir)
}

const COMMANDS: [(&str, &str, &str); 11] = [
    ("status", "", "Show where this session stands, and who answers it"),
    ("context", "", "Show what fills the context that is sent"),
    ("compact", "[--focus TEXT]", "Summarise now, in the background"),
    ("restore", "", "Go back to the full history, or as far back as fits"),
    ("summary", "[--full]", "Show the summary in force, or all that is sent with it"),
    ("pin", "TEXT", "Have the model keep these words of yours, over any summary"),
    ("pins", "", "List this session's pins"),
    ("unpin", "N|--all", "Remove a pin, or all of them"),
    ("decline", "", "Turn down the summary that is held for an idle session"),
    ("off", "[repository]", "Turn compaction off for this session, or for the repository"),
    ("on", "[repository]", "Turn compaction on again"),
];

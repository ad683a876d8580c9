//! Our slash commands. The prompt hook answers them, so they cost nothing and the model never sees
//! them. Their files only make Claude Code offer them.

use std::io;
use std::path::{Path, PathBuf};

use config::Paths;
use control::session::SessionCommand;

use crate::app::launch::write_if_changed;

/// The order in a prompt such as `/pauseless:compact the parser`.
pub fn parse(prompt: &str) -> Option<SessionCommand> {
    let command = prompt.trim().strip_prefix(client::hook::COMMAND_PREFIX)?;
    let (name, rest) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    client::hook::command(name, rest.trim())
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

const COMMANDS: [(&str, &str, &str); 7] = [
    ("status", "", "Show where this session stands, and who answers it"),
    ("compact", "[what to focus on]", "Summarise now, in the background"),
    ("restore", "", "Go back to the full history, or as far back as fits"),
    ("summary", "", "Show the summary in force"),
    ("decline", "", "Turn down the summary that is held for an idle session"),
    ("off", "[repository]", "Turn compaction off for this session, or for the repository"),
    ("on", "[repository]", "Turn compaction on again"),
];

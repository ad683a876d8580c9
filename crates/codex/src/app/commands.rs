//! The session commands. Codex rejects slash commands that are not its own, so ours are plain
//! prompts, such as `pauseless compact`. The prompt hook answers them, and the model never sees them.

use control::session::SessionCommand;

/// The order in a prompt. One that only starts like a command is for the model.
pub fn parse(prompt: &str) -> Option<SessionCommand> {
    let (program, command) = first_word(prompt);
    let (name, rest) = first_word(command);
    let is_whole = match &*name.to_lowercase() {
        // A question, or a text of several lines, is about the command.
        "compact" => !rest.contains(['?', '\n']),
        "off" | "on" => {
            matches!(rest.to_lowercase().trim_start_matches('-'), "" | "repo" | "repository")
        }
        _ => rest.is_empty(),
    };
    let is_command = program.eq_ignore_ascii_case("pauseless") && is_whole;
    client::hook::command(&name.to_lowercase(), rest).filter(|_| is_command)
}

/// A text of the gateway's, with the commands in it as they are typed in Codex.
pub fn respell(text: &str) -> String {
    text.replace(client::hook::COMMAND_PREFIX, "pauseless ")
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(' ').map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

#[cfg(test)]
mod tests {
    use control::session::Scope;

    use super::*;

    #[test]
    fn only_a_whole_command_is_kept_from_the_model() {
        let focus = Some("the Parser".to_owned());
        assert_eq!(
            parse(" Pauseless  compact the Parser\n"),
            Some(SessionCommand::Compact { focus })
        );
        assert_eq!(parse("pauseless status"), Some(SessionCommand::Status));
        let scope = Scope::Repository;
        assert_eq!(parse("pauseless off --repository"), Some(SessionCommand::Off { scope }));
        for prompt in [
            "pauseless",
            "pauseless is slow",
            "pauseless compaction lost my notes",
            "pauseless compact failed, why?",
            "pauseless compact printed this:\nerror",
            "pauseless status shows nothing",
            "pauseless on macOS has a repo problem",
            "run pauseless status",
        ] {
            assert_eq!(parse(prompt), None, "{prompt}");
        }
    }
}

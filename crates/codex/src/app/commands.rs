//! The session commands. Codex rejects slash commands that are not its own, so ours are plain
//! prompts, such as `pauseless compact`. The prompt hook answers them, and the model never sees them.

use control::session::SessionCommand;

/// Parses the session command in a prompt. A prompt that only starts like a command is left for the
/// model.
pub fn parse(prompt: &str) -> Option<SessionCommand> {
    let (name, rest) = split(prompt)?;
    let argument = match &*name {
        // Without the colon, a focus cannot be told from a sentence about the command.
        "compact" if !rest.is_empty() => rest.strip_prefix(':').filter(|it| !it.contains('\n'))?,
        "off" | "on" => match rest.to_lowercase().trim_start_matches('-') {
            "" | "repo" | "repository" => rest,
            _ => return None,
        },
        "pin" => rest.strip_prefix(':').unwrap_or(rest),
        "summary" | "unpin" => rest,
        _ => rest.is_empty().then_some(rest)?,
    };
    client::hook::command(&name, argument.trim())
}

/// What to tell a user whose prompt may have been meant as `compact` with a focus.
pub fn hint(prompt: &str) -> Option<&'static str> {
    let (name, _) = split(prompt)?;
    (name == "compact" && parse(prompt).is_none()).then_some(
        "this prompt went to the model. To ask for a summary, type `pauseless compact`, or \
         `pauseless compact: FOCUS` on one line.",
    )
}

/// A text of the gateway's, with the commands in it as they are typed in Codex.
pub fn with_command_syntax(text: &str) -> String {
    text.replace(client::hook::COMMAND_PREFIX, "pauseless ")
}

/// The word after `pauseless`, in lower case, and what follows it.
fn split(prompt: &str) -> Option<(String, &str)> {
    let (program, command) = prompt.trim().split_once(' ')?;
    let command = command.trim_start();
    let (name, rest) = command.split_at(command.find([' ', ':', '\n']).unwrap_or(command.len()));
    program
        .eq_ignore_ascii_case("pauseless")
        .then(|| (name.to_lowercase(), rest.trim_start_matches(' ')))
}

#[cfg(test)]
mod tests {
    use control::session::Scope;

    use super::*;

    #[test]
    fn only_a_whole_command_is_kept_from_the_model() {
        let focus = Some("the Parser".to_owned());
        assert_eq!(
            parse(" Pauseless  compact: the Parser\n"),
            Some(SessionCommand::Compact { focus })
        );
        assert_eq!(parse("pauseless status"), Some(SessionCommand::Status));
        assert_eq!(parse("pauseless compact"), Some(SessionCommand::Compact { focus: None }));
        assert!(hint("pauseless compact the parser").is_some());
        assert_eq!([hint("pauseless compact: the parser"), hint("pauseless is slow")], [None; 2]);
        let scope = Scope::Repository;
        assert_eq!(parse("pauseless off --repository"), Some(SessionCommand::Off { scope }));
        for prompt in [
            "pauseless",
            "pauseless is slow",
            "pauseless compact is slow, find out why",
            "pauseless compact: it printed\nthis",
            "pauseless off is broken in this repo",
            "pauseless off\nrepo",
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

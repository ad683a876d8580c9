//! What clap's help and errors lack: commands in groups, and plain words for a wrong number.

use std::error::Error as _;
use std::fmt::Write;

use clap::Command;
use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue};

pub fn grouped(command: Command) -> Command {
    let (header, literal) = (command.get_styles().get_header(), command.get_styles().get_literal());
    let mut rest: Vec<_> = command.get_subcommands().filter(|it| !it.is_hide_set()).collect();
    let width = rest.iter().map(|it| it.get_name().len()).max().unwrap_or(0);
    let mut template = StyledStr::from("{about}\n\n{usage-heading} {usage}\n");
    for (title, names) in GROUPS {
        let mut take = |name| Some(rest.remove(rest.iter().position(|it| it.get_name() == name)?));
        let mut members: Vec<_> = names.iter().copied().filter_map(&mut take).collect();
        if title == LAST_GROUP {
            members.append(&mut rest);
        }
        _ = writeln!(template, "\n{header}{title}:{header:#}");
        for member in members {
            let (name, about) =
                (member.get_name(), member.get_about().cloned().unwrap_or_default());
            _ = writeln!(template, "  {literal}{name:<width$}{literal:#}  {about}");
        }
    }
    _ = write!(template, "\n{header}Options:{header:#}\n{{options}}\n\n{MORE}");
    command.help_template(template)
}

/// Prints the help or the mistake, and exits.
pub fn exit(mut error: clap::Error, command: &Command) -> ! {
    if let Some(ContextValue::Strings(mut names)) = error.remove(ContextKind::SuggestedSubcommand) {
        names.retain(|name| !command.find_subcommand(name).is_some_and(Command::is_hide_set));
        if !names.is_empty() {
            error.insert(ContextKind::SuggestedSubcommand, ContextValue::Strings(names));
        }
    }
    let cause = error.source().map(ToString::to_string).unwrap_or_default();
    let Some(remedy) = number_remedy(&cause) else { error.exit() };
    eprint!("{}", error.render().to_string().replacen(&cause, &remedy, 1));
    std::process::exit(error.exit_code())
}

/// For the standard library's and clap's own words.
fn number_remedy(cause: &str) -> Option<String> {
    Some(match cause.split_once(" is not in ").and_then(|(_, range)| range.split_once("..")) {
        Some((least, "")) => format!("write a whole number from {least} up"),
        Some((least, most)) => {
            format!("write a whole number from {least} to {}", most.strip_prefix('=')?)
        }
        None if cause.contains("float") => "write a number, such as 2.5".into(),
        None if cause.ends_with("target type") => "that is out of range".into(),
        None if cause.starts_with("invalid digit") || cause.contains("parse integer") => {
            "write a whole number, such as 3".into()
        }
        None => return None,
    })
}

const GROUPS: [(&str, &[&str]); 6] = [
    ("Start", &["run", "demo", "estimate"]),
    ("See what it does", &["status", "context", "usage", "stats", "dashboard", "statusline"]),
    (
        "Act on a session",
        &[
            "compact", "summary", "pin", "pins", "unpin", "restore", "decline", "off", "on",
            "recall", "release", "forget",
        ],
    ),
    ("Keep working", &["handoff", "overflow", "awake", "hotspot"]),
    ("Set up", &["enable", "disable", "doctor", "config", "uninstall"]),
    (LAST_GROUP, &["serve", "stop"]),
];
/// It also gets the commands that no group names.
const LAST_GROUP: &str = "Other";
const MORE: &str = "A session is named by its name, title or id, or the start of one.\n\
    `pauseless help COMMAND` says more about each command.";

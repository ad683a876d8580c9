//! Shell completions and the manual page, both made from the command line's own definition.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_mangen::Man;

use crate::commands::Cli;

pub fn completions(shell: clap_complete::Shell) -> io::Result<()> {
    // The generator would offer hidden commands too, and panics at a closed pipe.
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|it| !it.is_hide_set()).cloned();
    let mut command = clap::Command::new("pauseless").version(control::VERSION).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "pauseless", &mut script);
    io::stdout().write_all(&script)
}

/// One page, with a part for each command.
pub fn page() -> io::Result<()> {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    let (man, mut page) = (Man::new(command.clone()), Vec::new());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    writeln!(page, ".SH COMMANDS")?;
    parts(&command, &mut page)?;
    io::stdout().write_all(&page)
}

fn parts(parent: &clap::Command, page: &mut Vec<u8>) -> io::Result<()> {
    for command in
        parent.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help")
    {
        let (man, mut part) = (Man::new(command.clone()), Vec::new());
        man.render_synopsis_section(&mut part)?;
        man.render_description_section(&mut part)?;
        man.render_options_section(&mut part)?;
        writeln!(page, ".SS \"{}\"", command.get_bin_name().unwrap_or_default())?;
        for line in String::from_utf8_lossy(&part).lines() {
            writeln!(page, "{}", if line.starts_with(".SH") { ".sp" } else { line })?;
        }
        parts(command, page)?;
    }
    Ok(())
}

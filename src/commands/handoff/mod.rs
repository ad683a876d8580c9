#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(command: Command, _: &config::Paths) -> anyhow::Result<std::process::ExitCode> {
    match command {}
}

/// What `pauseless status` says of this feature.
pub fn status(_: &config::Paths) -> super::status::Section {
    Default::default()
}

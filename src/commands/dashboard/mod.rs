#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(command: Command, _: &config::Paths) -> anyhow::Result<std::process::ExitCode> {
    match command {}
}

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &config::Paths) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}

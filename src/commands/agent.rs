//! The option `--agent`.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use client::ClientApp;

use crate::CLIENTS;

#[derive(Clone, Copy, Default, clap::Args)]
pub struct Agent {
    /// The coding agent, if it is not the usual one or all of them
    #[arg(long = "agent", value_name = "NAME", ignore_case = true, value_parser = parser())]
    pub named: Option<&'static dyn ClientApp>,
}

impl Agent {
    /// The one that is named, or else the first.
    pub fn client(self) -> &'static dyn ClientApp {
        self.named.unwrap_or(CLIENTS[0])
    }
}

pub fn parser() -> impl TypedValueParser<Value = &'static dyn ClientApp> {
    PossibleValuesParser::new(CLIENTS.iter().map(|client| client.id()))
        .map(|id| client::find(CLIENTS, Some(&id.to_lowercase())))
}

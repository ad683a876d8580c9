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
    /// The client that is named, or else the default one.
    pub fn client(self) -> &'static dyn ClientApp {
        self.named.unwrap_or(CLIENTS.default)
    }

    /// The client that is named, or else every client.
    pub fn named_or_all(self) -> impl Iterator<Item = &'static dyn ClientApp> {
        CLIENTS.iter().filter(move |it| self.named.is_none_or(|named| named.id() == it.id()))
    }
}

pub fn parser() -> impl TypedValueParser<Value = &'static dyn ClientApp> {
    PossibleValuesParser::new(CLIENTS.iter().map(|client| client.id()))
        .map(|id| CLIENTS.find(Some(&id.to_lowercase())))
}

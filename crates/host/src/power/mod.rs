//! The lid, the battery and the heat, and holding the computer awake. What to do is decided in
//! [`engine::awake`].

pub mod app_nap;
pub mod daemon;
mod linux;
mod macos;

use anyhow::{Result, bail};
use engine::awake::{Reading, Terms};
use futures_util::stream::{BoxStream, StreamExt};

use crate::stand_in::is_macos;

/// It does nothing until it is asked something.
pub struct Power(System);

enum System {
    MacOs,
    Linux(linux::Power),
}

impl Power {
    pub async fn connect() -> Result<Self> {
        Ok(Self(match is_macos() {
            true => System::MacOs,
            false => System::Linux(linux::Power::connect().await?),
        }))
    }

    /// The time of the last input costs a further call, so it is read only if asked for.
    pub async fn read(&self, with_input: bool) -> Result<Reading> {
        match &self.0 {
            System::MacOs => macos::read(with_input).await,
            System::Linux(power) => power.read(with_input).await,
        }
    }

    pub async fn lid_shut(&self) -> Result<bool> {
        let lid = match &self.0 {
            System::MacOs => macos::lid_shut().await?,
            System::Linux(power) => power.lid_shut().await?,
        };
        lid.ok_or_else(|| anyhow::anyhow!(NO_LID))
    }

    /// Starts a hold, or renews it. On Linux it lasts as long as this value, whatever the terms.
    pub async fn hold(&mut self, terms: Terms) -> Result<()> {
        match &mut self.0 {
            System::MacOs => daemon::ask(Some(terms)).await,
            System::Linux(power) => power.hold().await,
        }
    }

    /// Ends the hold. With its lid shut, the computer then sleeps, unless it is docked.
    pub async fn let_go(&mut self) -> Result<()> {
        match &mut self.0 {
            System::MacOs => daemon::ask(Some(Terms::default())).await,
            System::Linux(power) => power.let_go().await,
        }
    }

    /// What the system itself says.
    pub async fn holder(&self) -> Result<Holder> {
        Ok(match &self.0 {
            System::MacOs if !macos::sleep_disabled().await? => Holder::Nobody,
            System::MacOs if daemon::has_record() => Holder::Pauseless,
            System::MacOs => Holder::Another,
            System::Linux(power) if power.is_held().await? => Holder::Pauseless,
            System::Linux(_) => Holder::Nobody,
        })
    }

    /// Turns off the panel under a shut lid, which a Mac that is held awake leaves lit.
    pub async fn darken(&self) -> Result<()> {
        match self.0 {
            System::MacOs => macos::darken().await,
            System::Linux(_) => Ok(()),
        }
    }
}

/// Tells at once when the power source changes, and on Linux when the lid moves.
#[derive(Default)]
pub struct Changes(Option<BoxStream<'static, ()>>);

impl Changes {
    /// Starts or stops listening. Call it at each check, to mend a source that has ended.
    pub async fn listen(&mut self, wanted: bool) {
        self.0 = match self.0.take() {
            _ if !wanted => None,
            None if is_macos() => macos::changes().ok(),
            None => linux::changes().await.ok(),
            source => source,
        };
    }

    /// Never returns while it is not listening.
    pub async fn next(&mut self) {
        if let Some(source) = &mut self.0
            && source.next().await.is_some()
        {
            return;
        }
        self.0 = None;
        std::future::pending().await
    }
}

/// Who keeps the computer from sleeping.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holder {
    Nobody,
    Pauseless,
    Another,
}

fn require_lid(lid_shut: Option<bool>, battery: Option<u8>) -> Result<bool> {
    match (lid_shut, battery) {
        (Some(shut), _) => Ok(shut),
        (None, Some(_)) => bail!("{NO_LID}"),
        (None, None) => bail!("{NO_LID} and no battery"),
    }
}

const NO_LID: &str = "this computer has no lid";

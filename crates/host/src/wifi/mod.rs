//! Joining a Wi-Fi network. When to do so is decided in [`engine::hotspot`].

mod linux;
mod macos;

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Result, anyhow};
use config::hotspot::Name;

use crate::stand_in::is_macos;

#[derive(Default)]
pub struct Wifi {
    /// macOS hides the network's name, so the address that a join brought stands for it.
    joined: Option<(Name, Ipv4Addr)>,
}

/// What the system said of a join that it did not refuse outright.
pub enum Joined {
    Surely,
    /// It gave this error, which it also gives for joins that work.
    Perhaps(String),
}

/// The name of the Wi-Fi interface, if there is one and it is turned on.
pub async fn device() -> Result<String> {
    match is_macos() {
        true => macos::device().await,
        false => Ok(linux::Device::find().await?.interface),
    }
}

pub async fn join(name: &Name, password: Option<&str>, limit: Duration) -> Result<Joined> {
    if is_macos() {
        return macos::join(name, password, limit).await;
    }
    linux::Device::find().await?.join(name, password, limit).await.map(|()| Joined::Surely)
}

impl Wifi {
    pub async fn is_on(&self, name: &Name) -> Result<bool> {
        if !is_macos() {
            return linux::Device::find().await?.is_on(name).await;
        }
        let address = macos::address().await?;
        let joined = self.joined.as_ref().filter(|(it, _)| it == name).map(|(_, it)| *it);
        Ok(address.is_some_and(|it| macos::is_from_iphone(it) || Some(it) == joined))
    }

    /// Call it after a join that surely worked, once there has been time to get an address.
    pub async fn remember(&mut self, name: &Name) {
        if is_macos() {
            self.joined = macos::address().await.ok().flatten().map(|it| (name.clone(), it));
        }
    }
}

fn not_in_range(name: &Name) -> anyhow::Error {
    anyhow!("{name} is not in range: check its spelling, and open the phone's hotspot screen")
}

const NO_WIFI: &str = "this computer has no Wi-Fi";
const TURNED_OFF: &str = "Wi-Fi is turned off: turn it on";

//! Wi-Fi on macOS, through `networksetup`.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use config::hotspot::Name;

use super::{Joined, NO_WIFI, TURNED_OFF, not_in_range};
use crate::program::{after, ask, ask_with};

pub async fn device() -> Result<String> {
    let ports = ask("networksetup", &["-listallhardwareports"]).await?;
    let port = ports.split_once("Hardware Port: Wi-Fi\n");
    let device = port.and_then(|(_, rest)| after(rest, "Device:")).context(NO_WIFI)?;
    let power = ask("networksetup", &["-getairportpower", device]).await?;
    ensure!(!power.trim_end().ends_with(": Off"), TURNED_OFF);
    Ok(device.to_owned())
}

/// `networksetup` exits with 0 however it went, and is silent only on success.
pub async fn join(name: &Name, password: Option<&str>, limit: Duration) -> Result<Joined> {
    let device = device().await?;
    // Every user can read a program's arguments. A dash has it read the password from its input.
    let mut args = vec!["-setairportnetwork", &device, name.as_str()];
    args.extend(password.map(|_| "-"));
    let input = password.map(|password| format!("{password}\n")).unwrap_or_default();
    match ask_with("networksetup", &args, &input, limit).await?.trim() {
        "" => Ok(Joined::Surely),
        said if said.starts_with("Could not find network") => Err(not_in_range(name)),
        said => Ok(Joined::Perhaps(said.replace('\n', " "))),
    }
}

pub async fn address() -> Result<Option<Ipv4Addr>> {
    // It fails when there is none. A link-local one is what a Mac makes up for itself.
    let output = ask("ipconfig", &["getifaddr", &device().await?]).await.unwrap_or_default();
    Ok(output.trim().parse().ok().filter(|address: &Ipv4Addr| !address.is_link_local()))
}

pub fn is_from_iphone(address: Ipv4Addr) -> bool {
    matches!(address.octets(), [172, 20, 10, 0..16])
}

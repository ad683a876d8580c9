//! Wi-Fi on Linux, through NetworkManager.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use config::hotspot::Name;
use nix::unistd::{User, getuid};
use tokio::time::{sleep, timeout};
use zbus::zvariant::{OwnedObjectPath as Path, OwnedValue, Value};

use super::{NO_WIFI, TURNED_OFF, not_in_range};
use crate::bus::{Bus, Object};

pub struct Device {
    bus: Bus,
    path: Path,
    pub interface: String,
}

type Dictionary<'a> = HashMap<&'a str, Value<'a>>;

impl Device {
    pub async fn find() -> Result<Self> {
        let bus = Bus::system().await?;
        for path in bus.call::<Vec<Path>>(MANAGER, "GetDevices", &()).await? {
            let device = object(&path, DEVICE);
            if bus.get::<u32>(device, "DeviceType").await? == TYPE_WIFI
                && bus.get(device, "Managed").await?
            {
                ensure!(bus.get::<bool>(MANAGER, "WirelessEnabled").await?, TURNED_OFF);
                return Ok(Self { interface: bus.get(device, "Interface").await?, bus, path });
            }
        }
        bail!("{NO_WIFI}")
    }

    pub async fn is_on(&self, name: &Name) -> Result<bool> {
        let active: Path = self.bus.get(object(&self.path, DEVICE), "ActiveConnection").await?;
        if active.as_str() == "/" {
            return Ok(false);
        }
        let profile = self.bus.get(object(&active, ACTIVE), "Connection").await?;
        Ok(self.is_for(&profile, name).await)
    }

    /// With a password it uses a profile that lives in memory only while it is connected. Without
    /// one it prefers a profile that the user has saved.
    pub async fn join(&self, name: &Name, password: Option<&str>, limit: Duration) -> Result<()> {
        // Activating a network that is not there would drop the present one for nothing.
        let point =
            timeout(limit / 2, self.scan_for(name)).await.map_err(|_| not_in_range(name))??;
        let saved = if password.is_none() { self.saved_profile(name).await? } else { None };
        let active: Path = match saved {
            Some(profile) => {
                self.bus.call(MANAGER, "ActivateConnection", &(profile, &self.path, point)).await?
            }
            None => {
                let options = Dictionary::from([("persist", "volatile".into())]);
                let body = (profile(name, password)?, &self.path, point, options);
                let (_, active, _): (Path, Path, HashMap<String, OwnedValue>) =
                    self.bus.call(MANAGER, "AddAndActivateConnection2", &body).await?;
                active
            }
        };
        let activation = async {
            loop {
                // The object goes away when the activation fails.
                match self.bus.get::<u32>(object(&active, ACTIVE), "State").await {
                    Ok(..STATE_ACTIVATED) => sleep(POLL).await,
                    Ok(STATE_ACTIVATED) => return Ok(()),
                    _ => bail!("NetworkManager could not join {name}: check the password"),
                }
            }
        };
        let outcome = timeout(limit, activation).await;
        if outcome.is_err() {
            // Left pending, it would count as attached.
            _ = self.bus.call::<()>(MANAGER, "DeactivateConnection", &active).await;
        }
        outcome.ok().with_context(|| format!("NetworkManager did not join within {limit:?}"))?
    }

    /// Waits until an access point of that name is seen.
    async fn scan_for(&self, name: &Name) -> Result<Path> {
        let wireless = object(&self.path, WIRELESS);
        // Naming it finds a hidden network too. It is refused while a scan is under way.
        let options = Dictionary::from([("ssids", vec![name.as_str().as_bytes()].into())]);
        _ = self.bus.call::<()>(wireless, "RequestScan", &options).await;
        loop {
            for point in self.bus.call::<Vec<Path>>(wireless, "GetAllAccessPoints", &()).await? {
                let seen = self.bus.get::<Vec<u8>>(object(&point, ACCESS_POINT), "Ssid").await;
                if seen.is_ok_and(|seen| seen == name.as_str().as_bytes()) {
                    return Ok(point);
                }
            }
            sleep(POLL).await;
        }
    }

    async fn saved_profile(&self, name: &Name) -> Result<Option<Path>> {
        let device = object(&self.path, DEVICE);
        for profile in self.bus.get::<Vec<Path>>(device, "AvailableConnections").await? {
            if self.is_for(&profile, name).await {
                return Ok(Some(profile));
            }
        }
        Ok(None)
    }

    /// Another user's profile cannot be read, and does not count.
    async fn is_for(&self, profile: &Path, name: &Name) -> bool {
        type Settings = HashMap<String, HashMap<String, OwnedValue>>;
        let settings =
            self.bus.call::<Settings>(object(profile, PROFILE), "GetSettings", &()).await;
        let ssid = settings.ok().and_then(|mut it| it.remove("802-11-wireless")?.remove("ssid"));
        ssid.and_then(|it| Vec::<u8>::try_from(it).ok())
            .is_some_and(|it| it == name.as_str().as_bytes())
    }
}

/// NetworkManager fills in the rest, such as WPA2 or WPA3, from the access point.
fn profile<'a>(
    name: &'a Name,
    password: Option<&'a str>,
) -> Result<HashMap<&'static str, Dictionary<'a>>> {
    // A profile for one user needs no administrator.
    let user = User::from_uid(getuid())?.context("this user has no name")?.name;
    let connection = Dictionary::from([
        ("id", "pauseless hotspot".into()),
        ("autoconnect", false.into()),
        ("permissions", vec![format!("user:{user}:")].into()),
    ]);
    let wireless = Dictionary::from([("ssid", name.as_str().as_bytes().into())]);
    let security =
        password.map(|it| ("802-11-wireless-security", Dictionary::from([("psk", it.into())])));
    Ok([("connection", connection), ("802-11-wireless", wireless)]
        .into_iter()
        .chain(security)
        .collect())
}

fn object<'a>(path: &'a Path, interface: &'a str) -> Object<'a> {
    Object { path: path.as_str(), interface, ..MANAGER }
}

const MANAGER: Object = Object {
    service: "org.freedesktop.NetworkManager",
    path: "/org/freedesktop/NetworkManager",
    interface: "org.freedesktop.NetworkManager",
};
const DEVICE: &str = "org.freedesktop.NetworkManager.Device";
const WIRELESS: &str = "org.freedesktop.NetworkManager.Device.Wireless";
const ACCESS_POINT: &str = "org.freedesktop.NetworkManager.AccessPoint";
const ACTIVE: &str = "org.freedesktop.NetworkManager.Connection.Active";
const PROFILE: &str = "org.freedesktop.NetworkManager.Settings.Connection";
const TYPE_WIFI: u32 = 2;
const STATE_ACTIVATED: u32 = 2;
const POLL: Duration = Duration::from_millis(500);

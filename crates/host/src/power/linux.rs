//! Power on Linux: UPower knows the battery, and logind knows the lid and takes the inhibitor.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result};
use engine::awake::Reading;
use futures_util::stream::{BoxStream, StreamExt, select_all};
use jiff::Timestamp;
use zbus::{MatchRule, MessageStream, message, zvariant};

use crate::bus::{Bus, Object, PROPERTIES};
use crate::stand_in::under_root;

pub struct Power {
    bus: Bus,
    /// The lock lasts while this is open, so it ends with the process, however that ends.
    inhibitor: Option<OwnedFd>,
}

impl Power {
    pub async fn connect() -> Result<Self> {
        Ok(Self { bus: Bus::system().await?, inhibitor: None })
    }

    pub async fn read(&self, with_input: bool) -> Result<Reading> {
        let on_mains = !self.bus.get::<bool>(UPOWER, "OnBattery").await?;
        let battery = match self.bus.get(BATTERY, "IsPresent").await? {
            true => Some(self.bus.get::<f64>(BATTERY, "Percentage").await? as u8),
            false => None,
        };
        let lid_shut = super::require_lid(self.lid_shut().await?, battery)?;
        let input = if with_input { self.last_input().await? } else { None };
        // Some sensors take a while to answer.
        let hot = tokio::task::spawn_blocking(is_hot).await?;
        Ok(Reading { on_mains, battery, lid_shut, hot, input })
    }

    /// `None` if there is no lid.
    pub async fn lid_shut(&self) -> Result<Option<bool>> {
        // logind calls a lid that is not there open.
        let is_shut = self.bus.get(LOGIND, "LidClosed").await?;
        Ok((is_shut || has_lid_switch()).then_some(is_shut))
    }

    pub async fn hold(&mut self) -> Result<()> {
        if self.inhibitor.is_some() && self.is_held().await? {
            return Ok(());
        }
        // By default the lid ignores a lock on sleep, and some desktops ignore one on the lid.
        let lock = ("handle-lid-switch:sleep", WHO, "An agent works with the lid shut", "block");
        let taken = self.bus.call::<zvariant::OwnedFd>(LOGIND, "Inhibit", &lock).await;
        let taken = taken.context(
            "it got no inhibitor, which needs a gateway started locally and not over SSH",
        )?;
        // The copy is closed on exec, so no child process keeps the lock alive.
        self.inhibitor = Some(taken.as_fd().try_clone_to_owned()?);
        Ok(())
    }

    /// A desktop that handles the lid has tried to suspend once, and will not try again.
    pub async fn let_go(&mut self) -> Result<()> {
        if self.inhibitor.take().is_none()
            || self.lid_shut().await? != Some(true)
            || self.bus.get(LOGIND, "Docked").await?
        {
            return Ok(());
        }
        let mut action = String::new();
        if !self.bus.get::<bool>(UPOWER, "OnBattery").await? {
            action = self.bus.get(LOGIND, "HandleLidSwitchExternalPower").await?;
        }
        if action.is_empty() {
            action = self.bus.get(LOGIND, "HandleLidSwitch").await?;
        }
        let method = match &*action {
            "suspend" | "sleep" => "Suspend",
            "hibernate" => "Hibernate",
            "hybrid-sleep" => "HybridSleep",
            "suspend-then-hibernate" => "SuspendThenHibernate",
            _ => return Ok(()),
        };
        match self.bus.call(LOGIND, method, &false).await {
            // Where logind handles the lid, it has been quicker.
            Err(error) if error.to_string().contains("OperationInProgress") => Ok(()),
            outcome => outcome,
        }
    }

    pub async fn is_held(&self) -> Result<bool> {
        let locks: Vec<(String, String, String, String, u32, u32)> =
            self.bus.call(LOGIND, "ListInhibitors", &()).await?;
        Ok(locks.iter().any(|(_, who, ..)| who == WHO))
    }

    /// logind knows it only once the desktop has declared the session idle.
    async fn last_input(&self) -> Result<Option<Timestamp>> {
        if !self.bus.get::<bool>(LOGIND, "IdleHint").await? {
            return Ok(None);
        }
        let micros = self.bus.get::<u64>(LOGIND, "IdleSinceHint").await?;
        Ok(Timestamp::from_microsecond(micros.cast_signed()).ok().filter(|_| micros > 0))
    }
}

pub async fn changes() -> Result<BoxStream<'static, ()>> {
    let (bus, mut sources) = (Bus::system().await?, Vec::new());
    // logind signals the lid from systemd 256 on. Beside an older one, UPower still does.
    for object in [UPOWER, LOGIND] {
        let rule = MatchRule::builder().msg_type(message::Type::Signal);
        let rule = rule.interface(PROPERTIES)?.path(object.path)?.build();
        sources.push(MessageStream::for_match_rule(rule, &bus.0, None).await?);
    }
    Ok(select_all(sources).map(drop).boxed())
}

/// Whether an input device has `SW_LID`, which is the lowest bit of its switches, in hexadecimal.
fn has_lid_switch() -> bool {
    let devices = std::fs::read_dir(under_root("sys/class/input")).into_iter().flatten().flatten();
    devices
        .filter_map(|device| std::fs::read_to_string(device.path().join("capabilities/sw")).ok())
        .filter_map(|switches| switches.trim_end().chars().last()?.to_digit(16))
        .any(|lowest| lowest & 1 == 1)
}

/// Whether a zone has reached the point that its firmware calls hot, or is near the critical one.
/// Passive trip points do not count, since many computers pass those in normal work.
fn is_hot() -> bool {
    let text = |path: &Path| std::fs::read_to_string(path).ok();
    let millidegrees = |path: &Path| text(path)?.trim().parse::<i64>().ok();
    let zones = std::fs::read_dir(under_root("sys/class/thermal")).into_iter().flatten().flatten();
    zones.map(|zone| zone.path()).any(|zone| {
        let trip = |n: u8, part| zone.join(format!("trip_point_{n}_{part}"));
        let kinds = (0..u8::MAX).map_while(|n| Some((n, text(&trip(n, "type"))?)));
        let limits = kinds.filter_map(|(n, kind)| match kind.trim() {
            "hot" => millidegrees(&trip(n, "temp")),
            "critical" => Some(millidegrees(&trip(n, "temp"))? - 5_000),
            _ => None,
        });
        // Firmware leaves unused points at zero, or below.
        let limit = limits.filter(|limit| *limit > 30_000).min();
        limit.is_some_and(|limit| millidegrees(&zone.join("temp")) >= Some(limit))
    })
}

const WHO: &str = "pauseless";
const LOGIND: Object = Object {
    service: "org.freedesktop.login1",
    path: "/org/freedesktop/login1",
    interface: "org.freedesktop.login1.Manager",
};
const UPOWER: Object = Object {
    service: "org.freedesktop.UPower",
    path: "/org/freedesktop/UPower",
    interface: "org.freedesktop.UPower",
};
/// All of the computer's own batteries as one, without those of mice and headsets.
const BATTERY: Object = Object {
    path: "/org/freedesktop/UPower/devices/DisplayDevice",
    interface: "org.freedesktop.UPower.Device",
    ..UPOWER
};

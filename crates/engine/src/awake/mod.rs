//! When the computer is kept awake.
//!
//! [`AwakePolicy`] decides for the gateway. [`Lease`] decides for the root daemon on macOS, which must
//! let go by itself when the gateway is gone.

mod lease;
#[cfg(test)]
mod tests;

use std::fmt;
use std::time::Duration;

use config::awake::{Awake, During, Mode};
use jiff::Timestamp;
pub use lease::{Lease, Step, Terms};

use crate::time::elapsed;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub on_mains: bool,
    /// The battery's charge in percent, if there is a battery.
    pub battery: Option<u8>,
    pub lid_shut: bool,
    pub hot: bool,
    /// The last key press or movement, where the system knows it.
    pub input: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sessions {
    pub open: bool,
    pub working: bool,
    /// When a prompt last came. Steering from a phone is use of the computer too.
    pub prompted: Option<Timestamp>,
}

/// The decision to hold the computer awake, or the reason not to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Hold,
    Off,
    Unreadable,
    Hot,
    OnBattery,
    LowBattery,
    Unused,
    NoneOpen,
    NoneWorking,
}

/// Call [`decide`](Self::decide) whenever anything has changed, and at each check.
#[derive(Debug, Default)]
pub struct AwakePolicy {
    used: Option<Timestamp>,
    hot: Option<Timestamp>,
    need: Need,
}

/// Whether any session is open or working, whichever the setting `awake.during` asks for.
#[derive(Clone, Copy, Debug, Default)]
enum Need {
    #[default]
    Never,
    Now(Timestamp),
    Until(Timestamp),
}

impl AwakePolicy {
    /// Without a reading the hold ends, since a computer that cannot be watched must be able to sleep.
    pub fn decide(
        &mut self,
        now: Timestamp,
        settings: &Awake,
        reading: Option<&Reading>,
        sessions: Sessions,
    ) -> Verdict {
        if !settings.enabled {
            *self = Self::default();
            return Verdict::Off;
        }
        let unneeded = match settings.during {
            During::Open if !sessions.open => Some(Verdict::NoneOpen),
            During::Working if !sessions.working => Some(Verdict::NoneWorking),
            _ => None,
        };
        self.need = match (unneeded, self.need) {
            (None, _) => Need::Now(now),
            // The need ended since the last check, unless the computer has slept in between.
            (Some(_), Need::Now(seen)) => Need::Until(now.min(seen + settings.check_every.get())),
            (Some(_), past) => past,
        };
        let Some(reading) = reading else { return Verdict::Unreadable };

        // Where the system does not know of input, an open lid counts as use.
        let input = reading.input.or((!reading.lid_shut).then_some(now));
        let used = self.used.max(input).max(sessions.prompted).unwrap_or(now).min(now);
        self.used = Some(used);
        self.hot = reading.hot.then_some(now).or(self.hot.min(Some(now)));

        let on_battery = !reading.on_mains;
        let lingers =
            matches!(self.need, Need::Until(end) if (end..end + settings.linger.0).contains(&now));
        if self.hot.is_some_and(|hot| elapsed(hot, now) < COOLING_TIME) {
            Verdict::Hot
        } else if on_battery && settings.mode == Mode::Ac {
            Verdict::OnBattery
        } else if on_battery && reading.battery.is_none_or(|it| it <= settings.battery_floor.0) {
            Verdict::LowBattery
        } else if settings.limit.0.is_some_and(|limit| elapsed(used, now) >= limit.0) {
            Verdict::Unused
        } else {
            unneeded.filter(|_| !lingers).unwrap_or(Verdict::Hold)
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = match self {
            Self::Hold => return f.write_str("keeping the computer awake"),
            Self::Off => "the feature is off",
            Self::Unreadable => "its state cannot be read",
            Self::Hot => "it is too hot",
            Self::OnBattery => "it is on battery",
            Self::LowBattery => "the battery is at its floor",
            Self::Unused => "it has been unused for the time limit",
            Self::NoneOpen => "no session is open",
            Self::NoneWorking => "no session is working",
        };
        write!(f, "letting the computer sleep, as {reason}")
    }
}

/// The wait after a hot reading, so that a computer near overheating is not held and let go by turns.
const COOLING_TIME: Duration = Duration::from_secs(300);

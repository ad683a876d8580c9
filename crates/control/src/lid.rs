//! Lid-closed work and the hotspot: the routes under `/machine`.

use config::awake::{Awake, During, Floor, Mode, TimeLimit};
use config::hotspot::Hotspot;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// `GET /machine/awake`.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct AwakeStatus {
    pub settings: Awake,
    /// One line, for a person.
    pub state: String,
    /// Whether the system, when asked, says that pauseless holds it awake.
    pub holding: bool,
    #[serde(rename = "machine")]
    pub power: Option<PowerState>,
    /// What this computer lacks for the feature.
    pub missing: Option<String>,
    /// Drift between the settings and what the computer does, each with its remedy.
    pub problems: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[schemars(inline)]
pub struct PowerState {
    pub on_mains: bool,
    /// The battery's charge in percent.
    pub battery: Option<u8>,
    pub lid_shut: bool,
    pub hot: bool,
}

/// `POST /machine/awake/on`. What is left out stays as the settings have it.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct AwakeOn {
    pub mode: Option<Mode>,
    #[serde(rename = "while")]
    pub during: Option<During>,
    pub limit: Option<TimeLimit>,
    pub battery_floor: Option<Floor>,
    /// The user has seen the warning about `always`.
    pub confirmed: bool,
}

/// The answer to `POST /machine/awake/on` and `/machine/awake/off`.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
#[schemars(rename = "AwakeOutcome")]
pub enum Outcome {
    Done {
        text: String,
    },
    /// Show the warning, and ask again with `confirmed`.
    Confirm {
        text: String,
    },
    /// The command does the same in a terminal, where it can ask for a password.
    NeedsRoot {
        text: String,
        command: String,
    },
}

/// `GET /machine/hotspot`.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct HotspotStatus {
    pub settings: Hotspot,
    pub state: String,
    pub missing: Option<String>,
    pub problems: Vec<String>,
    pub last_join: Option<Join>,
}

/// `POST /machine/hotspot/set`. Without a password, one that is stored for this name is kept.
#[derive(Deserialize, Serialize)]
pub struct HotspotSet {
    pub name: String,
    pub password: Option<String>,
}

/// The answer to `POST /machine/hotspot/test`. It ends at the first step that failed.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Join {
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub ok: bool,
    pub steps: Vec<crate::Check>,
}

//! A block's `cache_control`.

use serde::Deserialize;
use serde_json::Value;

use crate::ApiError;
use crate::error::Checked;

/// `cache_control`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", deny_unknown_fields)]
pub(crate) enum Marker {
    Ephemeral {
        #[serde(default)]
        ttl: Ttl,
        scope: Option<Scope>,
    },
}

impl Marker {
    /// Removes the marker from a block or a tool.
    pub fn take(value: &mut Value) -> Checked<Option<Self>> {
        let marker = value.as_object_mut().and_then(|fields| fields.remove("cache_control"));
        serde_json::from_value(marker.unwrap_or_default())
            .map_err(|error| ApiError::from(error).at("cache_control"))
    }

    pub fn ttl(self) -> Ttl {
        let Self::Ephemeral { ttl, .. } = self;
        ttl
    }

    pub fn is_scoped(self) -> bool {
        matches!(self, Self::Ephemeral { scope: Some(_), .. })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(crate) enum Ttl {
    #[default]
    #[serde(rename = "5m")]
    FiveMinutes,
    #[serde(rename = "1h")]
    OneHour,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Scope {
    Global,
    Org,
}

//! Calling Linux's system services over D-Bus.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;
use zbus::Connection;
use zbus::zvariant::{DynamicType, OwnedValue, Type};

pub struct Bus(pub Connection);

/// One interface of one object.
#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub service: &'a str,
    pub path: &'a str,
    pub interface: &'a str,
}

impl Bus {
    pub async fn system() -> Result<Self> {
        let connect = async {
            let builder = zbus::connection::Builder::system()?.method_timeout(PATIENCE);
            let connection = tokio::time::timeout(PATIENCE, builder.build()).await?;
            connection.map_err(|error| anyhow!("{error}"))
        };
        connect.await.map(Self).map_err(|_| {
            anyhow!(
                "this computer has no D-Bus system bus that answers, and this needs one: start \
                 the `dbus` service. A container or WSL has none, and no lid or Wi-Fi of its own"
            )
        })
    }

    pub async fn call<T: DeserializeOwned + Type>(
        &self,
        Object { service, path, interface }: Object<'_>,
        method: &str,
        body: &(impl Serialize + DynamicType),
    ) -> Result<T> {
        let name = service.trim_start_matches("org.freedesktop.").replace("login1", "logind");
        match self.0.call_method(Some(service), path, Some(interface), method, body).await {
            Ok(reply) => Ok(reply.body().deserialize()?),
            Err(zbus::Error::MethodError(kind, ..)) if kind.ends_with(".ServiceUnknown") => {
                Err(anyhow!("this computer has no {name}: install it, and start its service"))
            }
            Err(error) => Err(anyhow!("{name} refused {method}: {error}")),
        }
    }

    pub async fn get<T: TryFrom<OwnedValue>>(&self, object: Object<'_>, name: &str) -> Result<T> {
        let properties = Object { interface: PROPERTIES, ..object };
        let value: OwnedValue = self.call(properties, "Get", &(object.interface, name)).await?;
        value.try_into().ok().with_context(|| format!("{name} has an unexpected type"))
    }
}

pub const PROPERTIES: &str = "org.freedesktop.DBus.Properties";
const PATIENCE: Duration = Duration::from_secs(15);

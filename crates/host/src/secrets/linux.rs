//! The Secret Service. Each call connects anew, so one that starts after the gateway is still found.

use keyring_core::Error;
use keyring_core::api::CredentialStoreApi;
use zbus_secret_service_keyring_store::Store;

use super::{Action, SERVICE};

pub(super) fn carry_out(name: &str, action: Action) -> Result<Option<String>, String> {
    let entry = Store::new().and_then(|store| store.build(SERVICE, name, None));
    let outcome = entry.and_then(|entry| match action {
        Action::Get => entry.get_password(),
        Action::Set(secret) => entry.set_password(&secret).map(|()| String::new()),
        Action::Delete => entry.delete_credential().map(|()| String::new()),
    });
    match outcome {
        Err(Error::NoEntry) => Ok(None),
        outcome => outcome.map(Some).map_err(|error| error.to_string()),
    }
}

//! The list of the clients that pauseless serves.

use conversation::{Api, Dialect};
use http::HeaderMap;

use crate::app::ClientApp;

#[derive(Clone, Copy)]
pub struct Clients {
    pub all: &'static [&'static dyn ClientApp],
    /// The client that is meant where a command, a hook or a stored record names none. A request
    /// that no API claims goes to this client's API.
    pub default: &'static dyn ClientApp,
}

impl Clients {
    pub fn iter(self) -> impl Iterator<Item = &'static dyn ClientApp> + Clone {
        self.all.iter().copied()
    }

    /// The client with this id, or else the default one.
    pub fn find(self, id: Option<&str>) -> &'static dyn ClientApp {
        self.iter().find(|client| Some(client.id()) == id).unwrap_or(self.default)
    }

    /// The client whose API host the modes `proxy` and `hosts` take over.
    pub fn intercepted(self) -> &'static dyn ClientApp {
        self.iter().find(|client| client.has_modes()).unwrap_or(self.default)
    }

    /// The dialect of the client that has sent a request to `api` with these headers.
    pub fn sender(self, api: &'static dyn Api, headers: &HeaderMap) -> &'static dyn Dialect {
        let dialects = self.iter().map(|client| client.dialect()).filter(|it| it.api() == api);
        // A client may copy the headers of the vendor's own, so the vendor's is chosen last.
        let rank = |dialect: &&dyn Dialect| match dialect.spec().takes_unknown_senders {
            false if dialect.is_sender(headers) => 0,
            true => 1,
            false => 2,
        };
        dialects.min_by_key(rank).expect("an API is known only through one of its clients")
    }
}

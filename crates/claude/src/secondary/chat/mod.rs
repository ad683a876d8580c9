//! The Chat Completions side of the translation in [`secondary`](crate::secondary).

mod opaque;
mod reply;
mod request;

pub(crate) use reply::Reader;
pub(crate) use request::write_request;

//! OpenAI's side: the Responses API, as an API key and as a ChatGPT login reach it.
//!
//! A request that passes is also read as a [`Request`](crate::Request), so the same model, scripts
//! and faults apply to both APIs.

pub(crate) mod accounts;
mod answer;
mod body;
mod cache;
pub(crate) mod client;
mod config;
mod dialogue;
pub(crate) mod error;
pub(crate) mod events;
pub(crate) mod item;
pub(crate) mod limits;
pub(crate) mod login;
mod output;
mod rules;
mod seal;

pub use config::{OpenAiUnknowns, TooLong};
pub(crate) use dialogue::chain_of_body;
pub(crate) use item::Item;

//! A strict stand-in for the Messages API and the Responses API, for tests and the demo.
//!
//! - [`Sim`] is the API: it refuses what the real one is documented to refuse, keeps a prompt
//!   cache on a [`Clock`] that tests move, injects [`Fault`]s, and keeps a [`Record`] of everything.
//! - A [`Script`] tells the model behind it what to do on a prompt.
//! - [`Agent`] is a client that behaves on the wire as Claude Code does, and [`CodexAgent`] one
//!   that behaves as Codex does.
//!
//! It shares no code with the gateway, so that it can catch the gateway's mistakes.

mod agent;
mod api;
mod cache;
mod catalog;
mod chain;
mod clock;
mod config;
mod digest;
mod error;
mod fault;
mod kind;
mod limits;
mod meter;
mod model;
mod personality;
mod record;
mod reply;
mod request;
mod responses;
mod rules;
mod scripted;
mod seal;
mod secondary;
mod server;
mod stop;
mod threads;
mod usage;

pub use agent::{Agent, AgentConfig, Attribution, Credential, Outcome, Step};
pub use chain::Chain;
pub use clock::Clock;
pub use config::{Config, Unknowns};
pub use error::ApiError;
pub use fault::{Aim, Fault};
pub use kind::Kind;
pub use limits::Limits;
pub use meter::{Meter, Tariff};
pub use model::Script;
pub use personality::{Personality, UsageReport};
pub use record::Record;
pub use reply::{Part, Reply};
pub use request::{Block, Content, Message, Request, Role};
pub use responses::client::{CodexAgent, CodexConfig, CodexLogin};
pub use responses::{OpenAiUnknowns, TooLong};
pub use scripted::Scripted;
pub use secondary::Profile;
pub use server::Sim;
pub use stop::Stop;
pub use usage::Usage;

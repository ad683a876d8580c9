//! A fork of a session, run by the client itself, that is asked one thing and then discarded.

use std::path::Path;

use control::handoff::{Secrets, Variables};
use serde_json::Value;

/// What is kept of a session's request. The cache serves only a request that is made alike.
pub struct Imitation {
    /// In the client's own terms. They are stored, and hold no credential and no conversation text.
    pub settings: Value,
    /// The request's credential, in the variable that would give it to the client.
    pub credential: Secrets,
}

pub struct ForkSpec<'a> {
    /// The fork's own session id.
    pub id: &'a str,
    pub transcript: &'a Path,
    pub folder: &'a Path,
    /// The executable of the session's process, which may be an interpreter.
    pub executable: Option<&'a Path>,
    /// They lead it to the gateway, on the session's route.
    pub variables: Variables,
    /// Without a credential here, the client uses the login that it has stored.
    pub secrets: &'a Secrets,
    /// Those of an [`Imitation`].
    pub settings: &'a Value,
    /// In place of the session's own.
    pub model: Option<&'a str>,
}

/// Why a fork gave no answer.
#[derive(Debug)]
pub enum ForkError {
    /// The program printed no result at all.
    Crashed,
    /// The model's reply is no answer, for this reason, and another try would end the same way.
    Unusable(&'static str),
    /// The client could not sign in. These are its words.
    SignIn(String),
    /// The client's words for any other failure.
    Failed(String),
}

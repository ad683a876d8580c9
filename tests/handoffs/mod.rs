//! Handoffs through the real binary, in real repositories.

mod briefing;
mod codex;
mod git;
mod jobs;
mod real_client;
mod rig;
mod safety;
mod visits;

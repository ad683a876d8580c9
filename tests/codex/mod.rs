//! Codex through the gateway: scripted on the virtual clock, and the real one under `scripts/e2e`.
//!
//! `World::step` checks on every request that what the model saw stands for the client's history.

mod app;
pub mod app_server;
mod body_limit;
mod commands;
mod complaints;
mod differential;
mod idle;
mod own_compaction;
mod real_client;
mod relay;
mod rescue;
mod simulator;
mod support;
mod swaps;

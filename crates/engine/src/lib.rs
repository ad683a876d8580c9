//! Every decision that pauseless makes, with no I/O and no clock.
//!
//! The modules are declared from the bottom up, and each imports only from those before it. No two
//! files import each other, directly or through others. `.ci/checks/engine-layers` checks both.

// What the engine reads and what it reports.
pub mod time;

pub mod history;

pub mod event;

pub mod problem;

pub mod cost;

pub mod server;

pub mod request;

// What all conversations share.
pub mod learned;

pub mod quirks;

pub mod catalog;

// One conversation: its views, the estimates behind its spending, and its state machine.
pub mod inheritance;
pub mod sharing;

pub mod view;

pub mod policy;

pub mod machine;

// What reads or drives a machine.
pub mod notices;

mod synthetic;

pub mod replay;

// The decisions of the other features. None of these depends on the machine.
pub mod awake;
pub mod handoff;
pub mod hotspot;
pub mod label;
pub mod overflow;
pub mod usage;

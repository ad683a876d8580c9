//! Lid-closed work and the hotspot, through the real binary. No test touches the computer's own
//! power settings, network, system bus or keychain.

mod awake_linux;
mod awake_macos;
mod hotspot_linux;
mod hotspot_macos;
mod namespaces;

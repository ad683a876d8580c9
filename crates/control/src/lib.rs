//! The types of the gateway's control API, and a client for it.

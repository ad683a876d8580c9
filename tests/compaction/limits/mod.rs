//! The limits of the client and of the upstream: reading them, learning them, and keeping within them.

mod learned;
mod real_client;
mod upstream;

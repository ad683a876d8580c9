//! The pauseless gateway: sockets, upstreams and timers.

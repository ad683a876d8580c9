//! A strict stand-in for the Messages API, for tests and the demo.

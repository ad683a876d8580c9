//! The web page of pauseless.

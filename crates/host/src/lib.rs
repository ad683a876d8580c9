//! The machine that pauseless runs on, macOS and Linux behind one interface.

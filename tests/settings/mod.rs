//! The settings file, and the commands that change it.

mod file;
mod slips;

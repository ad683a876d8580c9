//! A pair of databases with the same format, one on the disk and one in memory.

use std::path::{Path, PathBuf};

use store::{Fault, Reopening};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tier {
    Disk,
    Memory,
}

pub struct Tiers<T> {
    pub disk: Reopening<T>,
    pub memory: Reopening<T>,
}

impl<T: 'static> Tiers<T> {
    /// Each database is opened at its first use. `open` gets no path for the one in memory.
    pub fn new(path: PathBuf, open: fn(Option<&Path>) -> Result<T, store::Error>) -> Self {
        Self {
            disk: Reopening::new(path.clone(), move || open(Some(&path))),
            memory: Reopening::new(PathBuf::new(), move || open(None)),
        }
    }

    pub fn get(&self, tier: Tier) -> &Reopening<T> {
        match tier {
            Tier::Disk => &self.disk,
            Tier::Memory => &self.memory,
        }
    }

    /// The tiers that can hold anything. Memory comes first, because its rows are the newer ones.
    pub fn existing(&self) -> impl Iterator<Item = &Reopening<T>> {
        [&self.memory, &self.disk].into_iter().filter(|tier| tier.exists())
    }

    /// The tiers that have a fault.
    pub fn failing(&self) -> impl Iterator<Item = &Reopening<T>> {
        [&self.memory, &self.disk].into_iter().filter(|tier| tier.fault().is_some())
    }

    /// The fault that keeps new text from being stored. The disk's counts only while it is in use.
    pub fn fault(&self, uses_disk: bool) -> Option<Fault> {
        let of_disk = if uses_disk { self.disk.fault() } else { None };
        of_disk.or_else(|| self.memory.fault())
    }
}

//! A subscription's limits: the fit of their weights, and what the user is shown of them.

mod estimate;
mod fit;
mod gateway;
mod tiers;
mod week;

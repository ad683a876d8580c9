//! What every request used and cost.

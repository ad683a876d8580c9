//! What a session costs, with pauseless and without.

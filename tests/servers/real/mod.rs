//! The gateway before servers that we did not write: llama.cpp's, and LiteLLM's proxy. The model is
//! `scripted_model.py`. `scripts/e2e` runs these.

mod agents;
mod faults;
mod script;
mod server;
mod tap;

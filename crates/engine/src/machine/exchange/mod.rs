//! A client's request from its arrival to its end. Each file uses only those listed before it.
//!
//! | File | Has |
//! |---|---|
//! | `state` | One request's state, and the list of the requests that are under way |
//! | `rescue_bounds`, `probe`, `body_limit` | What a conversation remembers from one request to the next |
//! | `scope` | The parts of the machine that the remaining files may use |
//! | `view` | Choosing the view, and sending the request in it |
//! | `client_compaction` | Answering the client's own compaction |
//! | `overlap` | A request and a summary at one server at the same time |
//! | `step_down` | Plainer views for a request that the upstream has rejected |
//! | `omission`, `rescue` | Making a request fit that is too long |
//! | `rejection` | Which of these remedies an upstream's error gets |

pub mod body_limit;
pub mod client_compaction;
pub mod omission;
pub mod overlap;
pub mod probe;
pub mod rejection;
pub mod rescue;
pub mod rescue_bounds;
pub mod scope;
pub mod state;
pub mod step_down;
pub mod view;

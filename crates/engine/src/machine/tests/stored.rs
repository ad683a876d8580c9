//! The stored form of a machine's state.

use serde_json::{Value, json};

use super::*;

/// The parts of the machine are flattened into one object, with the names that every release has.
#[test]
fn the_stored_state_keeps_its_field_names() {
    let mut session = Session::with_threshold(100_000);
    session.turn(110_000);
    session.write();
    session.command(Command::Restore).unwrap();
    let stored = json!(session.machine.persisted());
    let mut names: Vec<_> = stored.as_object().unwrap().keys().cloned().collect();
    names.sort();
    assert_eq!(
        names.join(" "),
        "backoff branches budget client client_tokens clock idle inheritance last_used outgrown pauses \
         recent_views restore returns risk summary_wanted swaps trigger whole_summary_wanted"
    );
    assert_eq!(stored["branches"][0]["reply"]["context"], 110_000);
    assert_ne!(stored["restore"], Value::Null);
    session.restart();
    let read = json!(session.machine.persisted());
    // A fraction may come back from JSON with another last digit.
    for name in names.iter().filter(|name| !["branches", "risk"].contains(&name.as_str())) {
        assert_eq!(read[name], stored[name], "{name}");
    }
}

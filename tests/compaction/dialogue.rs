//! What the carried dialogue says is never misleading.

use claude::api::files::SessionFiles;
use claude::{ClaudeDialect, Messages};
use conversation::view::{Carry, CarryLimits, Summary};
use conversation::{Dialect, History, Workspace};
use fastrand::Rng;
use serde_json::{Value, json};

/// The text that a swap puts in place of all but the last exchange.
fn carried(messages: &[Value], files: Option<SessionFiles>) -> String {
    let body = json!({ "messages": ([messages, &[reply("Last."), user("Go on.")]].concat()) });
    let history = History::read(&Messages, bytes::Bytes::from(body.to_string()), None).unwrap();
    let limits = CarryLimits { verbatim: 8_000, window: 1_000_000 };
    let carry = Carry { workspace: files.map(|it| Workspace(json!(it))), ..limits.into() };
    let summary = Summary::new("summary", None);
    let inserted =
        ClaudeDialect.inserted_messages(&history, messages.len(), &summary, false, &carry);
    inserted.messages().collect::<String>().replace("\\n", "\n")
}

fn user(text: &str) -> Value {
    json!({ "role": "user", "content": text })
}

fn reply(text: &str) -> Value {
    json!({ "role": "assistant", "content": text })
}

fn call(tool: &str, output: &str, is_error: bool) -> [Value; 2] {
    let call = json!({ "type": "tool_use", "id": "1", "name": tool, "input": {} });
    let result = json!({ "type": "tool_result", "tool_use_id": "1", "content": output, "is_error": is_error });
    [
        json!({ "role": "assistant", "content": [call] }),
        json!({ "role": "user", "content": [result] }),
    ]
}

#[test]
fn a_permission_never_stands_without_the_words_that_took_it_back() {
    let (mut with_both, mut with_neither, mut unconfirmed) = (0, 0, 0);
    for seed in 0..120 {
        let mut rng = Rng::with_seed(seed);
        let count = rng.usize(5..400);
        let granted = rng.usize(..count - 1) * usize::from(rng.bool());
        let revoked = rng.usize(granted + 1..count);
        let longest = [40, 400, 400, 60_000][rng.usize(..4)];
        let prompts = (0..count).flat_map(|at| {
            let filler = "x".repeat(if at == revoked { longest } else { rng.usize(20..400) });
            let text = match at {
                _ if at == granted => "GRANTED".to_owned(),
                _ if at == revoked => format!("{filler} REVOKED {filler}"),
                _ => format!("{at} {filler}"),
            };
            [reply("Done."), user(&text)]
        });
        let text = carried(&prompts.skip(1).collect::<Vec<_>>(), None);
        match (text.contains("GRANTED"), text.contains("REVOKED")) {
            (true, true) => with_both += 1,
            (false, _) => with_neither += 1,
            // The middle of a very long message is all that can be missing after a permission.
            (true, false) => {
                assert!(longest > 400 && text.contains("<unconfirmed-words>\nGRANTED"), "{seed}");
                assert!(text.contains("nothing before such a gap is in force on its own"));
                unconfirmed += 1;
            }
        }
    }
    assert!(with_both > 0 && with_neither > 0 && unconfirmed > 0);
}

#[test]
fn a_request_that_the_user_stopped_is_marked_so() {
    let rejected = "The user doesn't want to proceed with this tool use. It was rejected.";
    for stop in [
        vec![reply("Starting."), user("[Request interrupted by user]")],
        call("Bash", "[Request interrupted by user for tool use]", true).to_vec(),
        call("Bash", rejected, true).to_vec(),
    ] {
        let next = [reply("Stopped."), user("Show me the logs")];
        let text = carried(&[&[user("Drop the old table")], &stop[..], &next].concat(), None);
        let place = |part| text.find(part).unwrap_or_else(|| panic!("no {part} in {text}"));
        assert!(place("Drop the old table") < place("<stopped-by-user>"));
        assert!(place("<stopped-by-user>") < place("Show me the logs"));
        assert!(text.contains("is cancelled"));
    }
    let failed = [&[user("Drop it")], &call("Bash", "exit code 1", true)[..]].concat();
    assert!(!carried(&failed, None).contains("stopped-by-user"));
}

#[test]
fn a_plan_is_called_a_draft_until_the_user_approves_it() {
    let mode =
        "Plan mode is active.\n\nNo plan file exists yet. You should create your plan at /p.md.";
    let drafting = [user("Plan it"), json!({ "role": "system", "content": mode })];
    let files = SessionFiles { plan: Some(("/p.md".into(), "STEPS".into())), ..Default::default() };
    for last in [
        call("Write", "Written.", false),
        call("ExitPlanMode", "The user doesn't want to proceed with this tool use.", true),
    ] {
        let text = carried(&[drafting.clone(), last].concat(), Some(files.clone()));
        assert!(text.contains("A draft plan, which the user has not approved"), "{text}");
        assert!(text.contains("Plan mode is active") && !text.contains("No plan file exists"));
    }
    let approval = call("ExitPlanMode", "Approved.\n## Approved Plan:\nSTEPS", false);
    let text = carried(&[drafting, approval].concat(), Some(files));
    assert!(text.contains("The plan that the user approved") && !text.contains("draft"), "{text}");
}

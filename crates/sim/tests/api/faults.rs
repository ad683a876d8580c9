use std::time::Duration;

use pauseless_sim::{Aim, Fault, Limits, Stop};
use serde_json::json;

use crate::compaction::summarizing;
use crate::support::*;

fn header<'a>(answer: &'a Answer, name: &str) -> Option<&'a str> {
    answer.headers.get(name).map(|value| value.to_str().unwrap())
}

fn unified<'a>(answer: &'a Answer, name: &str) -> Option<&'a str> {
    header(answer, &format!("anthropic-ratelimit-unified-{name}"))
}

#[tokio::test]
async fn a_fault_waits_for_its_kind_and_strikes_as_often_as_asked() {
    let api = Api::new(&[COMPACT]);
    api.sim.inject_times(Aim::Summary, Fault::CompactionUnavailable, 2);
    api.sim.inject(Aim::KeepWarm, Fault::Unauthorized);
    api.ok(&hello()).await;
    api.post(&with(&hello(), json!({"max_tokens": 0}))).await.is_error(401, "Invalid");
    for _ in 0..2 {
        api.post(&summarizing(&hello())).await.is_error(529, "compaction_unavailable");
    }
    api.ok(&summarizing(&hello())).await;
    assert!(api.sim.violations().is_empty());
    api.refuses(&body([user("")]), "non-empty").await;
    assert_eq!(api.sim.violations().len(), 1);
}

#[tokio::test]
async fn summaries_fail_with_a_billed_200() {
    let api = Api::new(&[COMPACT]);
    for stop in Stop::WITHOUT_SUMMARY {
        api.sim.inject(Aim::Summary, Fault::NoContent(stop));
        let Answer { body, record, .. } = api.ok(&summarizing(&hello())).await;
        assert_eq!((&body["content"], &body["stop_reason"]), (&json!([]), &json!(stop)));
        assert!(record.dollars > 0.0);
    }
    let request = body([user("hello"), user("<pauseless-summary-request>")]);
    for (fault, stop, whole) in [
        (Fault::Refusal, "refusal", false),
        (Fault::BlankSummary, "end_turn", false),
        (Fault::CutOff, "max_tokens", false),
        (Fault::CallsTool, "tool_use", true),
    ] {
        api.sim.inject(Aim::Summary, fault);
        let body = api.ok(&request).await.body;
        let said = body["content"][0]["text"].as_str().unwrap();
        assert_eq!(
            (&body["stop_reason"], said.ends_with("</next>\n</summary>")),
            (&json!(stop), whole)
        );
    }
}

#[tokio::test]
async fn only_a_plan_limit_has_the_unified_headers() {
    let mut api = Api::new(&[]);
    api.subscribe();
    for (fault, status, expected, retry_after) in [
        (Fault::Throttled { retry_after: MINUTE }, 429, "rate limit", Some("60")),
        (Fault::Bare429, 429, "Error", None),
        (Fault::TierCap, 429, "enforced_spend_limit_reached", None),
        (Fault::SpendCap, 400, "You have reached your specified", None),
        (Fault::Overloaded, 529, "Overloaded", None),
    ] {
        api.sim.inject(Aim::Any, fault);
        let answer = api.post(&hello()).await;
        answer.is_error(status, expected);
        assert_eq!(
            (header(&answer, "retry-after"), unified(&answer, "status")),
            (retry_after, None)
        );
    }
    api.sim.inject(Aim::Any, Fault::PlanLimit { claim: "seven_day_opus", resets_in: 90 * MINUTE });
    let limited = api.post(&hello()).await;
    limited.is_error(429, "rate limit");
    let reset =
        (api.sim.clock().now() + 90 * MINUTE).duration_since(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(
        ["status", "7d-status", "5h-status", "representative-claim", "reset"]
            .map(|name| unified(&limited, name).unwrap()),
        ["rejected", "rejected", "allowed", "seven_day_opus", &reset.as_secs().to_string()]
    );
}

#[tokio::test]
async fn a_200_reports_the_limits() {
    let mut api = Api::new(&[]);
    api.sim.configure(|config| config.limits.five_hour = 0.85);
    let keyed = api.ok(&hello()).await;
    assert_eq!(header(&keyed, "anthropic-ratelimit-requests-remaining"), Some("600"));
    api.subscribe();
    let near = api.ok(&hello()).await;
    assert_eq!(
        ["status", "5h-utilization", "overage-status"].map(|name| unified(&near, name).unwrap()),
        ["allowed_warning", "0.85", "rejected"]
    );
    api.sim.configure(|config| config.limits = Limits { in_overage: true, ..Limits::default() });
    assert_eq!(unified(&api.ok(&hello()).await, "overage-in-use"), Some("true"));
}

#[tokio::test]
async fn a_summary_waits_for_the_clock_and_for_the_gate() {
    for gated in [false, true] {
        let api = Api::new(&[COMPACT]);
        match gated {
            true => api.sim.hold_summaries(),
            false => api.sim.configure(|config| config.summary_latency = 4 * MINUTE),
        }
        let request = summarizing(&hello());
        tokio::join!(api.ok(&request), async {
            api.sim.wait_for(1, |record| record.kind.is_summary()).await;
            api.sim.clock().advance(4 * MINUTE - Duration::from_secs(1));
            api.ok(&hello()).await;
            assert_eq!(api.sim.summaries_under_way(), 1);
            api.sim.clock().advance(Duration::from_secs(1));
            api.sim.release_summaries();
        });
        assert_eq!(api.sim.summaries_under_way(), 0);
    }
}

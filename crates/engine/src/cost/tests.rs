use config::models::{Models, Premium};
use jiff::Timestamp;

use super::*;

#[test]
fn each_kind_of_token_has_its_price_and_a_surcharge_covers_all() {
    let prices = |id| Models::default().get(id, false).prices.unwrap();
    let usage = Usage {
        input: 1,
        output: 10,
        cache_read: 100,
        cache_write_5m: 1_000,
        cache_write_1h: 10_000,
    };
    assert!((usage.dollars(&prices("claude-opus-5-5")) * 1e6 - 85_224.0).abs() < 1e-6);

    let haiku = |input| Usage { input, ..Usage::default() }.dollars(&prices("claude-haiku-5-5"));
    assert!((haiku(100_000) - 0.01).abs() < 1e-9);
    assert!((haiku(200_000) - 0.10).abs() < 1e-9);
}

/// A conversation whose bytes are four times its tokens.
#[derive(Default)]
struct Conversation {
    baseline: Baseline,
    minute: i64,
    head: u64,
}

impl Conversation {
    /// The client sends `history` tokens, of which `sent` leave and `read` are cached.
    fn send(&mut self, history: u64, sent: u64, read: u64) -> BaselineUsage {
        let shape = self.next(history, sent);
        self.baseline.handle_request(self.now(), hourly(sent, read), shape)
    }

    /// Sends a request to a secondary, which reports no cache writes.
    fn divert(&mut self, sent: u64, read: u64) -> Option<Miss> {
        let shape = self.next(sent, sent);
        let usage = Usage { input: sent - read, cache_read: read, ..Usage::default() };
        let alone = self.baseline.handle_diverted(self.now(), usage, shape);
        assert_eq!(alone.usage, usage);
        alone.miss
    }

    fn next(&mut self, history: u64, sent: u64) -> RequestMetrics {
        self.minute += 1;
        // A restart between any two requests changes nothing.
        self.baseline =
            serde_json::from_str(&serde_json::to_string(&self.baseline).unwrap()).unwrap();
        RequestMetrics {
            lifetime: Some(Lifetime::Hour),
            client_limit: 500_000,
            view: (history != sent).then(|| history - sent),
            head: self.head,
            client_bytes: history * 4,
            sent_bytes: sent * 4,
        }
    }

    fn now(&self) -> Timestamp {
        Timestamp::from_second(self.minute * 60).unwrap()
    }

    /// 320k tokens, of which a swap has left 50k.
    fn swapped() -> Self {
        let mut conversation = Self::default();
        conversation.send(20_000, 20_000, 0);
        conversation.send(300_000, 300_000, 20_000);
        let swap = conversation.send(320_000, 50_000, 20_000);
        assert_eq!((swap.usage, swap.miss), (hourly(320_000, 300_000), Some(Miss::Swap)));
        conversation
    }
}

fn hourly(context: u64, read: u64) -> Usage {
    Usage::cached(context, read, Lifetime::Hour)
}

#[test]
fn an_untouched_conversation_is_its_own_baseline_misses_and_all() {
    let mut conversation = Conversation::default();
    for (context, read, miss) in [
        (20_000, 15_000, Some(Miss::First)),
        (90_000, 20_000, None),
        (95_000, 0, Some(Miss::Unexplained)),
        (30_000, 15_000, Some(Miss::HistoryChanged)),
    ] {
        let expected = BaselineUsage { usage: hourly(context, read), compaction: None, miss };
        assert_eq!(conversation.send(context, context, read), expected);
    }
}

#[test]
fn the_baseline_grows_with_the_real_one_and_pays_for_its_own_cold_cache() {
    let mut conversation = Conversation::swapped();
    assert_eq!(conversation.send(330_000, 60_000, 50_000).usage, hourly(330_000, 320_000));
    conversation.minute += 60;
    let late = conversation.send(331_000, 61_000, 0);
    assert_eq!((late.usage, late.miss), (hourly(331_000, 0), Some(Miss::Expired)));
}

#[test]
fn misses_at_a_secondary_and_on_the_way_back_are_put_down_to_overflow() {
    let mut conversation = Conversation::default();
    conversation.send(100_000, 100_000, 0);
    assert_eq!(conversation.divert(101_000, 0), Some(Miss::Overflow));
    assert_eq!(conversation.divert(102_000, 0), Some(Miss::Secondary));
    assert_eq!(conversation.divert(150_000, 102_000), None);
    assert_eq!(conversation.send(151_000, 151_000, 100_000).miss, Some(Miss::Overflow));
    assert_eq!(conversation.send(152_000, 152_000, 0).miss, Some(Miss::Unexplained));

    conversation.divert(153_000, 0);
    conversation.minute += 120;
    assert_eq!(conversation.send(154_000, 154_000, 0).miss, Some(Miss::Overflow));
}

#[test]
fn keeping_warm_does_not_warm_the_baseline() {
    let mut conversation = Conversation::default();
    conversation.send(100_000, 100_000, 0);
    conversation.baseline.handle_cache_renewed();
    conversation.minute += 90;
    assert_eq!(conversation.send(101_000, 101_000, 100_000).usage, hourly(101_000, 0));
}

#[test]
fn the_clients_misses_hit_the_baseline_and_unexplained_ones_do_not() {
    let mut conversation = Conversation::swapped();
    assert_eq!(conversation.send(321_000, 51_000, 0).usage, hourly(321_000, 320_000));
    conversation.head += 1;
    assert_eq!(conversation.send(322_000, 52_000, 0).usage, hourly(322_000, 0));
}

#[test]
fn the_baseline_compacts_where_the_client_would() {
    let mut conversation = Conversation::swapped();
    assert_eq!(conversation.send(499_000, 229_000, 50_000).compaction, None);
    let full = conversation.send(510_000, 240_000, 229_000);
    assert_eq!(full.compaction, Some(Usage::of_summary(499_000, 499_000)));
    assert_eq!(full.usage, hourly(39_000, 20_000));
    let next = conversation.send(515_000, 245_000, 240_000);
    assert_eq!((next.usage, next.compaction), (hourly(44_000, 39_000), None));
}

#[test]
fn a_restore_costs_us_a_write_that_the_baseline_is_spared() {
    let restored = Conversation::swapped().send(321_000, 321_000, 20_000);
    assert_eq!((restored.usage, restored.miss), (hourly(321_000, 320_000), Some(Miss::Swap)));
}

#[test]
fn a_fork_of_a_swapped_conversation_has_a_full_sized_baseline() {
    let fork = Conversation::default().send(321_000, 51_000, 50_000);
    assert_eq!(fork.usage, hourly(321_000, 320_000));
}

#[test]
fn the_baseline_pays_for_a_compaction_that_we_answered() {
    let conversation = Conversation::swapped();
    let paid = conversation.baseline.compaction(conversation.now(), Usage::default());
    assert_eq!(paid, Usage::of_summary(320_000, 320_000));
}

#[test]
fn a_plan_has_its_own_weights_except_in_fast_mode() {
    let plan = Billing::Plan(config::plan::Plan::default().weights());
    let usage = Usage { cache_read: 1_000_000, cache_write_1h: 100_000, ..Usage::default() };
    let mills = |billing: Billing, fast| {
        let model = Models::default().get("claude-opus-5-5", false);
        let premium = Premium { fast, us_only: false };
        let priced = billing.of_request(premium).price(model.with_premium(premium));
        (usage.dollars(&priced.prices.unwrap()) * 1e3).round()
    };
    assert_eq!([mills(Billing::Key, false), mills(plan, false)], [200.0 + 800.0, 44.0 + 400.0]);
    assert_eq!([mills(Billing::Key, true), mills(plan, true)], [2_000.0; 2]);
}

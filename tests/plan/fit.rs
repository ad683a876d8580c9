//! The fit, against a meter whose weights it is not told.

use serde_json::Value;
use sim::Tariff;
use testkit::Home;

use crate::plan::week::Week;

fn home() -> Home {
    // `stats` sends no request.
    Home::new("http://upstream.invalid")
}

fn account(home: &Home) -> Value {
    let mut stats: Value = serde_json::from_str(&home.run(&["stats", "--json"]).ok()).unwrap();
    stats["plans"][0].take()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// `WEEKS=N` tries more weeks, and `-- --nocapture` prints the figures.
#[test]
fn a_week_shows_the_read_weight_and_the_share_of_each_limit() {
    let weeks: u64 = std::env::var("WEEKS").map_or(2, |weeks| weeks.parse().unwrap());
    for cache_read in [0.0, 0.011, 0.05] {
        let (mut used, mut covered, mut worst) = (0, 0, [0.0_f64; 3]);
        for seed in 0..weeks {
            let counts_prompt_first = seed % 2 == 1;
            let week =
                Week::new(seed, Tariff { cache_read, counts_prompt_first, ..Tariff::default() });
            let home = home();
            let (here, elsewhere) = week.record(&home, 7.0);
            let account = account(&home);
            let [value, low, high] =
                ["value", "low", "high"].map(|name| number(&account["fit"]["cache_read"][name]));
            let errors = [("five_hour", week.tariff.five_hour), ("weekly", week.tariff.weekly)]
                .map(|(limit, allowance)| {
                    number(&account["total"][limit]["used"]) / (here / allowance) - 1.0
                });
            eprintln!(
                "{cache_read}, week {seed}, {:.0}% elsewhere: {value:.4} ({low:.4} to {high:.4}), \
                 in use: {}; the limits' shares are off by {errors:.3?}",
                100.0 * elsewhere / (here + elsewhere),
                account["fitted"],
            );
            covered += u64::from((low..=high).contains(&cache_read));
            if account["fitted"] == true {
                used += 1;
                let errors = [value - cache_read, errors[0], errors[1]];
                worst = std::array::from_fn(|index| worst[index].max(errors[index].abs()));
            }
        }
        eprintln!("{cache_read}: {used} of {weeks} in use, {covered} covered, worst {worst:.4?}");
        assert!(used * 10 >= weeks * 8 && covered * 10 >= weeks * 8);
        assert!(worst[0] <= 0.004_f64.max(cache_read / 4.0) && worst[1] < 0.1 && worst[2] < 0.15);
    }
}

#[test]
fn too_few_readings_leave_the_default_in_use_and_say_so() {
    let week = Week::new(1, Tariff { cache_read: 0.05, ..Tariff::default() });
    let home = home();
    week.record(&home, 1.0);
    let account = account(&home);
    assert!(account["fit"].is_null() && account["weights"]["cache_read"] == 0.011, "{account}");
    let text = home.run(&["stats"]).ok();
    assert!(text.contains("The default weights") && text.contains("too few"), "{text}");
}

#[test]
fn a_tight_fit_is_shown_and_replayed_unless_it_is_turned_off() {
    let home = home();
    Week::new(0, Tariff { cache_read: 0.05, ..Tariff::default() }).record(&home, 7.0);
    home.write(
        "project/a.csv",
        "t,kind,context,output,ttl,compacted,model\n0,prompt,9,1,3600,,claude-opus-5-6",
    );
    let estimate = || home.run(&["estimate", "a.csv"]).ok();
    let text = home.run(&["stats"]).ok();
    assert!(text.contains("fitted to this account's") && text.contains("week saved"), "{text}");
    assert!(estimate().contains("as fitted to your account"));

    home.set(&[("plan.fit", "false")]);
    assert_eq!(account(&home)["weights"]["cache_read"], 0.011);
    assert!(estimate().contains("weighted 0.011"));

    home.run(&["forget", "--all"]).ok();
    let ledger = std::fs::read(home.paths.ledger()).unwrap();
    assert!(!ledger.windows(17).any(|bytes| bytes == b"subscription 0001"));
}

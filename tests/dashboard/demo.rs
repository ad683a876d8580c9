//! `pauseless demo`.

use testkit::Home;

#[test]
fn it_prints_a_comparison_and_exits_where_there_is_no_terminal() {
    let home = Home::new("http://127.0.0.1:9");
    let scratch = home.root.join("tmp");
    std::fs::create_dir(&scratch).unwrap();
    let printed = testkit::Ran::of(home.command(&["demo"]).env("TMPDIR", &scratch), "").ok();
    assert!(printed.starts_with("A SIMULATION") && printed.contains("context down"), "{printed}");
    let row = |name: &str| -> [f64; 2] {
        let cells = printed.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap();
        let numbers = cells.split_whitespace().flat_map(|it| it.trim_matches('$').parse());
        Vec::from_iter(numbers).try_into().unwrap()
    };
    let [without, with] = row("Pauses to compact");
    assert!(without >= 1.0 && with == 0.0, "{printed}");
    let [without, with] = row("Requests");
    assert_eq!(without, with);
    let [without, with] = row("Cost at API prices");
    let share = 100.0 * (1.0 - with / without);
    assert!(share > 10.0 && printed.contains(&format!("cost {share:.0}% less")), "{printed}");

    assert_eq!(std::fs::read_dir(scratch).unwrap().count(), 0);
    assert!(!home.paths.database().exists());
}

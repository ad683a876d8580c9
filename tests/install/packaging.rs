//! What ships beside the program.

use testkit::Ran;

use crate::install::support::{Computer, NOWHERE};

#[test]
fn completions_and_the_manual_cover_the_commands_that_users_type() {
    let computer = Computer::new(NOWHERE);
    for args in
        [&["completions", "bash"][..], &["completions", "zsh"], &["completions", "fish"], &["man"]]
    {
        let text = computer.run(args).ok().replace("\\-", "-");
        assert!(text.contains("uninstall") && text.contains("dry-run"), "{args:?}");
        assert!(!text.contains("root-hosts"), "{args:?}");
    }
    computer.write("completions", computer.run(&["completions", "bash"]).ok());
    let complete = ". ../completions; COMP_WORDS=(pauseless enable --mode p); COMP_CWORD=3; \
        _pauseless pauseless p --mode; echo $COMPREPLY";
    assert_eq!(Ran::of(computer.program("bash").args(["-c", complete]), "").ok(), "proxy\n");
}

//! A secondary's key under an enabled gateway, which has none of a shell's variables.

use testkit::{Home, Ran, eventually};

use crate::install::support::{Computer, NOWHERE};

#[test]
fn doctor_finds_a_variable_that_the_service_lacks_and_its_remedy_works() {
    let computer = Computer::new(NOWHERE);
    computer.run(&["overflow", "setup", "--provider=mistral", "--key-env=MY_KEY"]).ok();
    computer.run(&["enable"]).ok();
    eventually("the gateway", || computer.gateway_pid().is_some());
    let in_shell = |line: &str| {
        let line = line.replace("pauseless", &Home::binary().to_string_lossy());
        Ran::of(computer.program("sh").args(["-c", &line]).env("MY_KEY", "made-up-key"), "")
    };
    let report = in_shell("pauseless doctor").stdout;
    assert!(report.contains("has no variable MY_KEY") && report.contains("service"), "{report}");
    in_shell(report.split('`').find(|it| it.starts_with("printenv")).unwrap()).ok();
    let report = in_shell("pauseless doctor").stdout;
    assert!(report.contains("reads the key for Mistral AI from the keychain"), "{report}");
}

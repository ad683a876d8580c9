//! Whole stories, in namespaces that the tests make.

use std::net::TcpListener;
use std::process::Command;
use std::time::Instant;

use sim::{Config, Record, Script, Sim};
use testkit::{Claude, Home, Ran, eventually};

use testkit::laptop::{Linux, Mac, PASSWORD, Running};

/// The test's process is the internet. The laptop reaches it over one of two links.
#[test]
#[ignore = "needs Claude Code, D-Bus and namespaces"]
fn a_tool_loop_outlives_the_network_that_it_began_on() {
    if std::env::var_os(INSIDE).is_none() {
        let mut again = unshare("--net");
        again.arg(std::env::current_exe().unwrap()).env(INSIDE, "1");
        again.args(["--ignored", "--nocapture", "--exact", std::thread::current().name().unwrap()]);
        let output = Ran::of(&mut again, "").ok();
        assert!(output.contains("1 passed"), "{output}");
        return println!("{output}");
    }
    let holder = Running::start(Command::new("unshare").args(["--net", "sleep", "infinity"]));
    let pid = holder.0.id();
    let network = |of: &str| std::fs::read_link(format!("/proc/{of}/ns/net")).unwrap();
    eventually("the laptop's namespace", || network(&pid.to_string()) != network("self"));
    let ip = format!("nsenter -t {pid} -n ip");
    shell(&format!(
        "ip link set lo up; ip addr add {API}/32 dev lo; ip addr add {WITNESS}/32 dev lo
         ip link add router type veth peer name home netns {pid}
         ip link add tower type veth peer name phone netns {pid}
         ip addr add 10.0.1.1/24 dev router; ip link set router up
         ip addr add 172.20.10.1/28 dev tower; ip link set tower up
         {ip} link set lo up; {ip} addr add 10.0.1.2/24 dev home; {ip} link set home up
         {ip} route add default via 10.0.1.1"
    ));
    let serve =
        |host| Sim::serve(TcpListener::bind((host, 0)).unwrap(), Config::default()).unwrap();
    let (sim, witness) = (serve(API), serve(WITNESS));

    let linux = Linux::start();
    linux.add_wifi(&format!(
        "PATH=$PATH:/usr/sbin; {ip} addr flush dev home; {ip} addr add 172.20.10.2/28 dev phone
         {ip} link set phone up; {ip} route replace default via 172.20.10.1"
    ));
    linux.add_access_point("phone", "Ann’s iPhone");
    linux.install_claude();
    let witnesses = format!("[\"{}\"]", witness.url());
    linux.set(&[("upstream.url", &sim.url()), ("hotspot.witnesses", &witnesses)]);
    linux.set_hotspot("Ann’s iPhone", PASSWORD).ok();
    let on_laptop = |mut command: Command| {
        linux.surround(&mut command);
        let mut inside = linux.program("nsenter");
        inside.args(["-t", &pid.to_string(), "-n"]).arg(command.get_program());
        inside.args(command.get_args());
        inside.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        inside
    };
    let run = |args: &[&str]| Ran::of(&mut on_laptop(linux.command(args)), "").ok();
    let _gateway = Running::start(&mut on_laptop(linux.command(&["serve", "--background"])));
    eventually("the gateway", || control::daemon::running_at(&linux.paths).is_some());
    run(&["awake", "on", "--while=open"]);
    linux.logind("LidClosed", "true");

    let pause = "touch halfway; until [ -e go-on ]; do sleep 0.1; done";
    let script = Script::new().bash_loop(4, 2_000).bash(pause).bash_loop(4, 2_000);
    sim.on("build it", script.answer("built"));
    let mut claude = Claude::start(&mut on_laptop(linux.claude(&[])));
    claude.send("build it");
    eventually("the middle of the loop", || linux.project.join("halfway").exists());
    assert!(linux.is_held());

    let joins = || linux.calls("networkmanager", "AddAndActivateConnection2");
    let state = |words| eventually(words, || run(&["hotspot", "status"]).contains(words));
    state("Hotspot   online");
    shell(&format!("ip addr del {API}/32 dev lo"));
    state("the API does not answer, but the network works");
    shell(&format!("ip addr add {API}/32 dev lo"));
    state("Hotspot   online");
    assert_eq!(joins(), 0);

    // The laptop is not told: its packets just vanish.
    shell("ip link set router down");
    let dropped = Instant::now();
    linux.write("project/go-on", "");
    eventually("the join", || joins() == 1);
    let joined = dropped.elapsed();
    assert_eq!(claude.result(), "built");
    println!("joined after {joined:.0?}, and the loop ended after {:.0?}", dropped.elapsed());
    assert!(linux.is_held() && joins() == 1);
    let refused = sim.violations();
    let is_probe = |it: &Record| it.path == "/" && !it.headers.contains_key("x-api-key");
    assert!(!refused.is_empty() && refused.iter().all(|it| is_probe(it)));
}

/// The real paths and the real root script, under a root folder of the test's own.
#[test]
#[ignore = "needs namespaces"]
fn the_mac_daemon_is_installed_in_one_step_and_removed_after_a_crash() {
    let mac = Mac::start();
    mac.install("launchctl", LAUNCHCTL);
    let mut command = unshare("--mount");
    command.args(["--pid", "--fork", "--mount-proc", "sh", "-ec", NEW_ROOT, "sh", INSTALL_STORY]);
    let plain = mac.command(&[]);
    command.env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env_remove(host::stand_in::ROOT).env("PAUSELESS", Home::binary());
    Ran::of(&mut command, "").ok();
    assert_eq!(mac.get("disabled"), "0");
}

fn unshare(kind: &str) -> Command {
    let mut command = Command::new("unshare");
    command.arg(kind).args((!nix::unistd::getuid().is_root()).then_some("--map-root-user"));
    command
}

fn shell(script: &str) {
    Ran::of(Command::new("sh").args(["-ec", script]), "").ok();
}

const INSIDE: &str = "PAUSELESS_TEST_IN_OWN_NETWORK";
const API: &str = "198.51.100.1";
const WITNESS: &str = "198.51.100.2";

const NEW_ROOT: &str = r#"root=$HOME/root; mkdir "$root"; mount -t tmpfs none "$root"; cd "$root"
mkdir -p tmp var/run var/db
for folder in /usr /bin /lib* /dev /proc "$(dirname "$PAUSELESS")"; do
    mkdir -p ".$folder"; mount --rbind "$folder" ".$folder"
done
for folder in bin laptop pauseless; do
    mkdir -p ".$HOME/$folder"; mount --bind "$HOME/$folder" ".$HOME/$folder"
done
ln -s "$HOME/bin" sbin
exec /usr/sbin/chroot . sh -exc "$1""#;

const INSTALL_STORY: &str = r#"copy=/Library/PrivilegedHelperTools/pauseless-lid
plist=/Library/LaunchDaemons/local.pauseless.lid.plist
"$PAUSELESS" awake on 2>&1 | grep 'add --yes'
[ ! -e /Library ]
"$PAUSELESS" awake on --yes | grep 'keeping the computer awake'
[ "$(stat -c '%u %a' $copy $plist | xargs)" = '0 755 0 644' ]
[ "$(readlink "/proc/$(cat /tmp/job)/exe")" = $copy ]
grep system-service "$PAUSELESS_HOME/undo.json"
kill -9 "$(cat /tmp/job)"
grep 1 "$HOME/laptop/disabled"
"$PAUSELESS" awake off
[ -z "$(find /Library /var ! -type d)" ]"#;

const LAUNCHCTL: &str = r#"case "$1" in
bootstrap)
    $(sed -n '/ProgramArguments/,/\/array/s/.*<string>\(.*\)<.*/\1/p' "$3") >/dev/null 2>&1 &
    echo $! >/tmp/job ;;
bootout) kill "$(cat /tmp/job)"; rm /tmp/job ;;
print) [ -e /tmp/job ] ;;
esac"#;

//! `hosts` mode. Each test runs itself again in mount, network and process namespaces of its own,
//! with its own hosts file, trust store, name server and upstream.

use std::fs;
use std::net::Ipv4Addr;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use sim::Sim;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, ResourceRecord, TYPE};
use testkit::net::serve_tls;
use testkit::{Ran, eventually};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::runtime::Runtime;

use crate::install::support::{self, API, Computer, api, fetch, trusting};

/// An address for documentation, which the namespace gives to its own loopback device.
const UPSTREAM: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 10);
const HOSTS: &str = "127.0.0.1 localhost\n# the user's own last line";
const TRUST: &str = "/etc/ssl/certs/ca-certificates.crt";
const OUTER_MOUNTS: &str = "PAUSELESS_TEST_OUTER_MOUNTS";

/// Whether this is the run inside the namespaces. If not, that run has passed by now.
fn is_inside() -> bool {
    let mounts = fs::read_link("/proc/self/ns/mnt").unwrap();
    if let Some(outer) = std::env::var_os(OUTER_MOUNTS) {
        assert_ne!(mounts, outer);
        return true;
    }
    let mut unshare = Command::new("unshare");
    unshare.args(["--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    unshare
        .args(["sh", "-ec", include_str!("hosts_namespace.sh"), "sh"])
        .arg(std::env::current_exe().unwrap());
    unshare.args(["--ignored", "--exact", "--nocapture", std::thread::current().name().unwrap()]);
    let ran = Ran::of(unshare.env(OUTER_MOUNTS, mounts).env("TMPDIR", "/run/tmp"), "");
    assert!(ran.stdout.contains("1 passed"), "{}{}", ran.stdout, ran.stderr);
    print!("{}", ran.stdout);
    false
}

struct World {
    computer: Computer,
    sim: Sim,
    runtime: Runtime,
    /// What the name server says.
    answer: Arc<Mutex<Ipv4Addr>>,
    /// Root itself, where the namespace has no other.
    user: u32,
}

impl World {
    fn new() -> Self {
        let (sim, runtime) = (support::simulator(), Runtime::new().unwrap());
        let answer = Arc::new(Mutex::new(UPSTREAM));
        let ca = runtime.block_on(async {
            let router = api("real").fallback_service(sim.router());
            let (address, ca) = serve_tls(router, "api.anthropic.com").await;
            let listener = TcpListener::bind((UPSTREAM, 443)).await.unwrap();
            tokio::spawn(async move {
                while let Ok((mut client, _)) = listener.accept().await {
                    let mut server = TcpStream::connect(address).await.unwrap();
                    tokio::spawn(async move {
                        tokio::io::copy_bidirectional(&mut client, &mut server).await
                    });
                }
            });
            tokio::spawn(name_server(
                UdpSocket::bind("127.0.0.53:53").await.unwrap(),
                answer.clone(),
            ));
            ca
        });
        fs::write("/etc/hosts", HOSTS).unwrap();
        // With only one, the bundle itself would be taken for a certificate, and be given a link.
        let other = runtime.block_on(serve_tls(api("other"), "other.test")).1;
        for (name, ca) in [("upstream", ca), ("other", other)] {
            fs::write(format!("/usr/local/share/ca-certificates/{name}.crt"), ca).unwrap();
        }
        Ran::of(Command::new("/usr/sbin/update-ca-certificates").arg("--fresh"), "").ok();
        fs::write("/usr/sbin/systemctl", include_str!("hosts_systemctl.sh")).unwrap();
        fs::set_permissions("/usr/sbin/systemctl", PermissionsExt::from_mode(0o755)).unwrap();

        let computer = Computer::new(API);
        crate::install::supervisor::copy_program(&computer.root.join("bin/pauseless"));
        computer.install_claude();
        // The user cannot reach the client where it is installed.
        let client = computer.root.join("bin/claude");
        let real = client.canonicalize().unwrap();
        fs::remove_file(&client).and_then(|()| fs::write(&client, "")).unwrap();
        let user =
            if std::os::unix::fs::chown(&client, Some(65534), None).is_ok() { 65534 } else { 0 };
        fs::create_dir_all(format!("/run/user/{user}")).unwrap();
        let world = Self { computer, sim, runtime, answer, user };
        world.hand_over();
        Ran::of(Command::new("mount").args(["--bind", "-o", "ro"]).arg(real).arg(client), "").ok();
        world
    }

    /// Makes the user the owner of what the test has written in their home.
    fn hand_over(&self) {
        for entry in walkdir::WalkDir::new(&self.computer.root).into_iter().flatten() {
            _ = std::os::unix::fs::lchown(entry.path(), Some(self.user), None);
        }
    }

    fn run(&self, args: &[&str]) -> Ran {
        let mut command = self.computer.program(self.computer.root.join("bin/pauseless"));
        Ran::of(command.args(args).uid(self.user), "")
    }

    /// One that knows nothing of us: it uses the system's resolver and the system's trust.
    fn client(&self) -> reqwest::Client {
        trusting(&fs::read_to_string(TRUST).unwrap()).timeout(testkit::PATIENCE).build().unwrap()
    }

    fn reaches_api(&self) -> bool {
        self.runtime
            .block_on(fetch(&self.client(), &format!("{API}/who")))
            .is_ok_and(|it| it == "real")
    }
}

async fn name_server(socket: UdpSocket, answer: Arc<Mutex<Ipv4Addr>>) {
    let mut buffer = [0; 1500];
    while let Ok((length, from)) = socket.recv_from(&mut buffer).await {
        let mut reply = Packet::parse(&buffer[..length]).unwrap().into_reply();
        reply.set_flags(simple_dns::PacketFlag::RECURSION_AVAILABLE);
        let question = reply.questions[0].clone();
        if question.qtype == TYPE::A.into() && question.qname.to_string() == "api.anthropic.com" {
            let address = RData::A((*answer.lock().unwrap()).into());
            reply.answers.push(ResourceRecord::new(question.qname, CLASS::IN, 0, address));
        }
        socket.send_to(&reply.build_bytes_vec().unwrap(), from).await.unwrap();
    }
}

fn is_redirected() -> bool {
    fs::read_to_string("/etc/hosts").unwrap().contains("127.0.0.1 api.anthropic.com")
}

/// The hosts file, the trust store, and every name in the folders that the root step writes to.
fn system_state() -> (String, String, Vec<std::path::PathBuf>) {
    let folders =
        ["/opt", "/etc/systemd/system", "/etc/ssl/certs", "/usr/local/share/ca-certificates"];
    let names =
        folders.iter().flat_map(|it| walkdir::WalkDir::new(it).max_depth(1).sort_by_file_name());
    let read = |path| fs::read_to_string(path).unwrap();
    (read("/etc/hosts"), read(TRUST), names.flatten().map(|it| it.into_path()).collect())
}

#[test]
#[ignore = "needs namespaces and the real client"]
fn the_real_client_compacts_and_streams_survive() {
    if !is_inside() {
        return;
    }
    let world = World::new();
    let (computer, before) = (&world.computer, system_state());
    assert!(world.run(&["enable", "--mode=hosts"]).failed().contains("--yes"));
    assert_eq!(system_state(), before);
    world.run(&["enable", "--mode=hosts", "--yes"]).ok();
    assert!(is_redirected() && computer.variable("ANTHROPIC_BASE_URL").is_empty());
    assert!(world.run(&["enable"]).ok().contains("Nothing was changed"));
    world.run(&["doctor"]).ok();

    let owner = |path: String| fs::metadata(path).unwrap().uid();
    assert_eq!(owner(format!("/proc/{}", computer.gateway_pid().unwrap())), world.user);
    let watchdog =
        fs::read_link(format!("/proc/{}/exe", computer.read("/run/hosts.pid").trim())).unwrap();
    for path in watchdog.ancestors().take_while(|it| *it != Path::new("/")) {
        let metadata = path.metadata().unwrap();
        assert_eq!((metadata.uid(), metadata.mode() & 0o022), (0, 0), "{path:?}");
    }
    crate::install::services::assert_verifies(
        "/etc/systemd/system/pauseless-hosts.service".as_ref(),
    );

    world.runtime.block_on(support::assert_streams_survive(&world.client(), computer));
    support::make_window_small(computer);
    world.hand_over();
    support::assert_compacts(computer, &world.sim, computer.plain_claude(&[]).uid(world.user));

    world.run(&["enable", "--mode=proxy"]).ok();
    assert_eq!(system_state(), before);
    assert!(world.reaches_api());
}

#[test]
#[ignore = "needs namespaces"]
fn the_computer_is_never_cut_off() {
    if !is_inside() {
        return;
    }
    let world = World::new();
    let (computer, before) = (&world.computer, system_state());
    world.run(&["enable", "--mode=hosts", "--yes"]).ok();
    fs::write("/etc/hosts", HOSTS).unwrap();
    eventually("the redirect's repair", is_redirected);

    // A name server that reads the hosts file must not send a new gateway in a circle.
    *world.answer.lock().unwrap() = Ipv4Addr::LOCALHOST;
    let start = format!(
        "setpriv --reuid={} env PAUSELESS_HOME={} {}/bin/pauseless keep",
        world.user,
        computer.paths.data.display(),
        computer.root.display()
    );
    fs::write("/run/start-gateway", &start).unwrap();
    computer.kill_all();
    eventually("the gateway's repair", || computer.gateway_pid().is_some());
    assert!(world.reaches_api() && is_redirected());
    *world.answer.lock().unwrap() = UPSTREAM;

    fs::remove_file("/run/start-gateway").unwrap();
    computer.kill_all();
    let killed = Instant::now();
    assert!(!world.reaches_api());
    eventually("the redirect to go", || !is_redirected());
    assert!(world.reaches_api() && killed.elapsed() < Duration::from_secs(30));
    println!("the API was reachable again after {:.0?}", killed.elapsed());

    fs::write("/run/start-gateway", &start).unwrap();
    eventually("the redirect's return", is_redirected);
    // Even a watchdog that had no chance to clean up, and whose copy is gone, is undone.
    support::signal(
        computer.read("/run/hosts.pid").trim().parse().unwrap(),
        nix::sys::signal::SIGKILL,
    );
    fs::remove_dir_all("/opt/pauseless").unwrap();
    world.run(&["uninstall"]).ok();
    assert_eq!(system_state(), before);
}

#[test]
#[ignore = "needs namespaces"]
fn an_install_that_is_refused_or_killed_leaves_nothing() {
    if !is_inside() {
        return;
    }
    let world = World::new();
    let before = (system_state(), world.computer.snapshot());
    let enable = || world.run(&["enable", "--mode=hosts", "--yes"]);
    let mut sudo = world.computer.program("sudo");
    let ran = Ran::of(
        sudo.arg(world.computer.root.join("bin/pauseless")).arg("uninstall").uid(world.user),
        "",
    );
    assert!(ran.failed().contains("without sudo"));
    let squatter = std::net::TcpListener::bind("127.0.0.1:443").unwrap();
    assert!(enable().failed().contains("another program listens"));
    drop(squatter);
    fs::write("/etc/hosts", "192.0.2.10 API.anthropic.com\n").unwrap();
    assert!(enable().failed().contains("remove the line"));
    fs::write("/etc/hosts", HOSTS).unwrap();

    for step in ["daemon-reload", "enable", "restart"] {
        fs::write("/run/kill-at", step).unwrap();
        assert_eq!(enable().code, None);
        assert!(world.reaches_api());
        world.run(&["uninstall"]).ok();
        assert_eq!((system_state(), world.computer.snapshot()), before, "{step}");
    }
}

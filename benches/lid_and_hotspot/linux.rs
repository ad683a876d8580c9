//! Measuring the gateway and the lid daemon against stand-ins for both systems.

use std::time::Duration;

use testkit::laptop::{Laptop, Linux, Mac, PASSWORD};

const SPAN: Duration = Duration::from_secs(180);

pub fn measure() {
    let (off, linux, mac) = (Laptop::new("linux"), Linux::start(), Mac::start());
    let daemon = mac.start_daemon();
    linux.add_wifi("true");
    linux.logind("LidClosed", "true");
    mac.put("lid", "Yes");
    off.serve();
    for laptop in [&*linux, &*mac] {
        laptop.set_hotspot("Phone", PASSWORD).ok();
        laptop.run(&["awake", "on"]).ok();
    }
    let laptops = [&off, &*linux, &*mac];
    laptops.iter().for_each(|laptop| laptop.tell("SessionStart"));
    let [off, on_linux, on_mac] = laptops.map(|laptop| laptop.gateway_pid().unwrap());
    let processes = [
        ("gateway, both off", off),
        ("gateway, both on, Linux", on_linux),
        ("gateway, both on, stand-in Mac", on_mac),
        ("lid daemon, stand-in Mac", daemon.0.id()),
    ];

    let before = processes.map(|(_, pid)| used(pid));
    std::thread::sleep(SPAN);
    println!(
        "Share of a core over {SPAN:?}, children included, with the lid shut and a session open:"
    );
    for ((name, pid), before) in processes.into_iter().zip(before) {
        println!("{name:<32}{:.3}%", 100.0 * (used(pid) - before).div_duration_f64(SPAN));
    }
    for laptop in [&*linux, &*mac] {
        assert_eq!(laptop.status("awake")["holding"], true);
        assert_eq!(laptop.status("hotspot")["state"], "online");
    }
}

/// User and system time, of the process and of its ended children. Linux counts it in hundredths.
fn used(pid: u32) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(4);
    Duration::from_millis(10 * fields.map(|it| it.parse::<u64>().unwrap()).sum::<u64>())
}

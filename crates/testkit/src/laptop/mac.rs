//! Stand-ins for a Mac's programs, with the outputs and the false successes of the real ones.

use std::io::Write;
use std::ops::Deref;

use crate::eventually;

use super::{Laptop, PASSWORD, Running};

pub struct Mac(Laptop);

impl Mac {
    /// Plugged in, with its lid open, on a home network.
    pub fn start() -> Self {
        let mac = Self(Laptop::new("macos"));
        let programs = [
            ("pmset", PMSET),
            ("ioreg", IOREG),
            ("notifyutil", r#"echo "$2 $(cat heat)""#),
            ("system_profiler", SYSTEM_PROFILER),
            ("defaults", DEFAULTS),
            ("networksetup", NETWORKSETUP),
            ("ipconfig", r#"[ "$*" = "getifaddr en1" ] && grep . address"#),
        ];
        for (name, script) in programs {
            let folder = mac.file("").display().to_string();
            mac.install(name, &format!("cd '{folder}'\necho \"{name} $*\" >>calls\n{script}"));
        }
        for (fact, value) in [
            ("pslog", ""),
            ("lid", "No"),
            ("heat", "0"),
            ("idle", "4500000000"),
            ("wifi", "On"),
            ("address", "192.168.1.20"),
            ("phone-password", PASSWORD),
            ("phone-address", "172.20.10.2"),
            ("var/run/.keep", ""),
        ] {
            mac.put(fact, value);
        }
        mac.power("AC Power", "80%; AC attached; not charging");
        mac
    }

    pub fn power(&self, source: &str, battery: &str) {
        let text = format!(
            "Now drawing from '{source}'\n -InternalBattery-0 (id=1)\t{battery} present: true\n"
        );
        self.put("batt", &text);
        let mut log = std::fs::File::options().append(true).open(self.file("pslog")).unwrap();
        log.write_all(text.as_bytes()).unwrap();
    }

    pub fn unplug(&self, percent: u8) {
        self.power("Battery Power", &format!("{percent}%; discharging; 3:10 remaining"));
    }

    /// The lid daemon, as launchd would start it.
    pub fn start_daemon(&self) -> Running {
        let socket = self.file("var/run/pauseless-lid.sock");
        let user = nix::unistd::getuid().to_string();
        let daemon = Running::start(&mut self.command(&["root-lid", "serve", &user]));
        eventually("the daemon", || std::os::unix::net::UnixStream::connect(&socket).is_ok());
        daemon
    }

    pub fn calls(&self, start: &str) -> usize {
        self.get("calls").lines().filter(|line| line.starts_with(start)).count()
    }
}

impl Deref for Mac {
    type Target = Laptop;

    fn deref(&self) -> &Laptop {
        &self.0
    }
}

const PMSET: &str = r#"case "$*" in
-g)
    echo 'System-wide power settings:'
    [ ! -e disabled ] || printf ' SleepDisabled\t\t%s\n' "$(cat disabled)"
    printf 'Currently in use:\n sleep                1 (sleep prevented by coreaudiod)\n' ;;
'-g batt') cat batt ;;
'-g pslog') exec tail -n +1 -f --pid=$PPID pslog 2>/dev/null ;;
'-a disablesleep '[01]) [ -e managed ] || { echo "$3" >disabled.new; mv disabled.new disabled; } ;;
sleepnow | displaysleepnow) ;;
*) exit 1 ;;
esac"#;

const IOREG: &str = r#"case "$*" in
'-r -k AppleClamshellState -d 4')
    [ ! -e lid ] || printf '  | "AppleClamshellCausesSleep" = Yes\n  | "AppleClamshellState" = %s\n' "$(cat lid)" ;;
'-c IOHIDSystem -d 4') echo "    | |   \"HIDIdleTime\" = $(cat idle)" ;;
*) exit 1 ;;
esac"#;

const SYSTEM_PROFILER: &str = r#"cat <<END
      Displays:
        Color LCD:
          Resolution: 2880 x 1864 Retina
          Connection Type: Internal
END
[ ! -e monitor ] || printf '        LG HDR:\n          Resolution: 2560 x 1080\n'"#;

const DEFAULTS: &str = r#"key="defaults/$2/$3"
case "$1 $4 $5" in
'read  ') [ -d "$key" ] || cat "$key" ;;
'write -bool YES') echo 1 >"$key" ;;
'write -bool NO') echo 0 >"$key" ;;
'delete  ') rm "$key" ;;
*) exit 1 ;;
esac"#;

const NETWORKSETUP: &str = r#"case "$1" in
-listallhardwareports)
    printf '\nHardware Port: Ethernet\nDevice: en0\nEthernet Address: 02:00:00:00:00:01\n\n'
    [ ! -e wifi ] || printf 'Hardware Port: Wi-Fi\nDevice: en1\nEthernet Address: 02:00:00:00:00:02\n' ;;
-getairportpower) echo "Wi-Fi Power ($2): $(cat wifi)" ;;
-setairportnetwork)
    [ "$2" = en1 ] || exit 10
    [ "$3" = "$(cat phone 2>/dev/null)" ] || { echo "Could not find network $3."; exit 0; }
    password=$4
    [ "$4" != - ] || IFS= read -r password
    if [ "$password" = "$(cat phone-password)" ]; then
        cp phone-address address
        touch online
        [ -e grumbles ] || exit 0
    fi
    printf 'Failed to join network %s.\nError: -3900  The operation could not be completed.\n' "$3" ;;
*) exit 1 ;;
esac"#;

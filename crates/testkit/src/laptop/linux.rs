//! A D-Bus daemon of the test's own, with python-dbusmock's logind, UPower and NetworkManager.

use std::ops::Deref;
use std::process::Command;

use crate::{Ran, eventually};
use serde_json::json;

use super::{Laptop, PASSWORD, Running};

pub struct Linux {
    laptop: Laptop,
    services: Vec<Running>,
}

impl Linux {
    /// A bus with nothing on it.
    pub fn bare() -> Self {
        let mut linux = Self { laptop: Laptop::new("linux"), services: Vec::new() };
        let policy = r#"<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>"#;
        let config = format!(
            "<busconfig><listen>unix:path={}</listen><auth>EXTERNAL</auth>\
             <policy context=\"default\">{policy}</policy></busconfig>",
            linux.file("bus").display()
        );
        linux.put("bus.conf", &config);
        let config = format!("--config-file={}", linux.file("bus.conf").display());
        linux.spawn(&["dbus-daemon", "--nofork", "--nosyslog", &config]);
        eventually("the bus", || linux.answers("org.freedesktop.DBus"));
        linux
    }

    /// Plugged in, with its lid open.
    pub fn start() -> Self {
        let mut linux = Self::bare();
        for template in ["logind", "upower", "networkmanager"] {
            let log = linux.file(template).display().to_string();
            linux.spawn(&[
                "/usr/bin/python3",
                "-m",
                "dbusmock",
                "--system",
                "-t",
                template,
                "-l",
                &log,
            ]);
        }
        eventually("the mocks", || [LOGIND, UPOWER, NETWORK].iter().all(|it| linux.answers(it)));
        let properties = "{'Docked': <false>, 'LidClosed': <false>, 'HandleLidSwitch': <'suspend'>, \
                          'HandleLidSwitchExternalPower': <''>}";
        linux.mock(LOGIND, "AddProperties", &[&format!("{LOGIND}.Manager"), properties]);
        linux.charge(80);
        linux.switches("1");
        // Newer versions of UPower know no lid.
        linux.upower("LidIsPresent", false);
        linux
    }

    pub fn spawn(&mut self, words: &[&str]) {
        let service = Running::start(&mut self.on_bus(words));
        self.services.push(service);
    }

    pub fn on_bus(&self, words: &[&str]) -> Command {
        let mut command = self.program(words[0]);
        self.surround(command.args(&words[1..]).env("LANG", "C.UTF-8"));
        command
    }

    pub fn answers(&self, service: &str) -> bool {
        self.call(service, "/", "org.freedesktop.DBus.Peer.Ping", &[]).code == Some(0)
    }

    pub fn upower(&self, property: &str, value: bool) {
        self.change(UPOWER, &path(UPOWER), UPOWER, property, &value.to_string());
    }

    pub fn logind(&self, property: &str, value: &str) {
        self.change(LOGIND, &path(LOGIND), &format!("{LOGIND}.Manager"), property, value);
    }

    /// The kernel's bitmap of an input device's switches.
    pub fn switches(&self, bitmap: &str) {
        self.put("sys/class/input/input0/capabilities/sw", &format!("{bitmap}\n"));
    }

    pub fn charge(&self, percent: u8) {
        let battery = format!("{}/devices/DisplayDevice", path(UPOWER));
        for (property, value) in [("IsPresent", "true"), ("Percentage", &format!("{percent}.0"))] {
            self.change(UPOWER, &battery, &format!("{UPOWER}.Device"), property, value);
        }
    }

    pub fn inhibitors(&self) -> String {
        self.call(LOGIND, &path(LOGIND), &format!("{LOGIND}.Manager.ListInhibitors"), &[]).ok()
    }

    pub fn is_held(&self) -> bool {
        self.inhibitors().contains("'handle-lid-switch:sleep', 'pauseless'")
    }

    pub fn refuse_inhibitors(&self) {
        let code = text(
            "raise dbus.exceptions.DBusException('Access denied', name='org.freedesktop.DBus.Error.AccessDenied')",
        );
        self.mock(
            LOGIND,
            "AddMethod",
            &[&format!("{LOGIND}.Manager"), "Inhibit", "ssss", "h", &code],
        );
    }

    /// How often a mock was called with this method.
    pub fn calls(&self, template: &str, method: &str) -> usize {
        self.get(template).lines().filter(|line| line.split(' ').nth(1) == Some(method)).count()
    }

    /// Adds Wi-Fi. A join with the right password runs `joined` in a shell.
    pub fn add_wifi(&self, joined: &str) {
        self.mock(NETWORK, "AddEthernetDevice", &["eth0", "eth0", "30"]);
        self.mock(NETWORK, "AddWiFiDevice", &["wlan0", "wlan0", "30"]);
        // The template has only this call's older form.
        let code = format!(
            "profile, device, point, options = args\n\
             assert options['persist'] == 'volatile' and not profile['connection']['autoconnect']\n\
             ssid = bytes(profile['802-11-wireless']['ssid'])\n\
             assert ssid == bytes(objects[point].Get('{NETWORK}.AccessPoint', 'Ssid'))\n\
             ret = ('/failed', '/failed', {{}})\n\
             if profile.get('802-11-wireless-security', {{}}).get('psk') == {}:\n \
               mock = objects['/org/freedesktop']\n \
               saved = mock.AddWiFiConnection(device, point.split('/')[-1], ssid.decode(), '')\n \
               ret = (saved, self.activate_connection(self, saved, device, point), {{}})\n \
               __import__('os').system({})",
            text(PASSWORD),
            text(joined)
        );
        let method = [
            NETWORK,
            "AddAndActivateConnection2",
            &text("a{sa{sv}}ooa{sv}"),
            &text("ooa{sv}"),
            &text(&code),
        ];
        self.call(NETWORK, &path(NETWORK), &format!("{MOCK}.AddMethod"), &method).ok();
    }

    pub fn add_access_point(&self, id: &str, name: &str) {
        let radio = ["'02:00:00:00:00:03'", "2", "2412", "5400", "80", "256"];
        self.mock(
            NETWORK,
            "AddAccessPoint",
            &[&[&*text(DEVICE), id, &text(name)][..], &radio].concat(),
        );
    }

    pub fn save_profile(&self, name: &str) {
        self.mock(NETWORK, "AddWiFiConnection", &[&text(DEVICE), "saved", &text(name), "''"]);
    }

    fn mock(&self, service: &str, method: &str, args: &[&str]) {
        let path = if service == NETWORK { "/org/freedesktop".into() } else { path(service) };
        self.call(service, &path, &format!("{MOCK}.{method}"), args).ok();
    }

    fn change(&self, service: &str, path: &str, interface: &str, property: &str, value: &str) {
        let args = [interface, property, &format!("<{value}>")];
        self.call(service, path, "org.freedesktop.DBus.Properties.Set", &args).ok();
    }

    fn call(&self, service: &str, path: &str, method: &str, args: &[&str]) -> Ran {
        let words = ["gdbus", "call", "--system", "-d", service, "-o", path, "-m", method];
        Ran::of(self.on_bus(&words).args(args), "")
    }
}

impl Deref for Linux {
    type Target = Laptop;

    fn deref(&self) -> &Laptop {
        &self.laptop
    }
}

fn path(service: &str) -> String {
    format!("/{}", service.replace('.', "/"))
}

/// A string as both `gdbus` and Python read one.
fn text(value: &str) -> String {
    json!(value).to_string()
}

const MOCK: &str = "org.freedesktop.DBus.Mock";
const LOGIND: &str = "org.freedesktop.login1";
const UPOWER: &str = "org.freedesktop.UPower";
const NETWORK: &str = "org.freedesktop.NetworkManager";
const DEVICE: &str = "/org/freedesktop/NetworkManager/Devices/wlan0";

//! A laptop made of stand-ins: programs for a Mac, or mock services for Linux.

mod linux;
mod mac;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::{Home, Ran, eventually};
use host::stand_in;
pub use linux::Linux;
pub use mac::Mac;
use serde_json::{Value, json};

pub const PASSWORD: &str = "-made up $(pass) 'word\"";
/// They must reach the system exactly as they are.
pub const NAMES: [&str; 6] =
    ["Ann’s iPhone 📱", "-n --help", " a \"b\" 'c' \\ ", "$(touch x); `id`", "1234", "\"true\""];

pub struct Laptop {
    home: Home,
    system: &'static str,
}

impl Laptop {
    /// The only host that it ever probes is the test's own, which answers while `online` is set.
    pub fn new(system: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let laptop = Self { home: Home::new(&url), system };
        laptop.set(&[("hotspot.witnesses", &json!([url]).to_string())]);
        laptop.put("online", "");
        let online = laptop.file("online");
        let mut probes = fs::File::create(laptop.file("probes")).unwrap();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut head = BufReader::new(&stream).lines().map_while(Result::ok);
                if head.any(|line| line.is_empty()) && online.exists() {
                    _ = stream.write_all(b"HTTP/1.1 503 Busy\r\nconnection: close\r\n\r\n");
                }
                _ = probes.write_all(b".");
            }
        });
        laptop
    }

    /// The stand-ins keep their state in files, a fact in each.
    pub fn file(&self, fact: &str) -> PathBuf {
        self.root.join("laptop").join(fact)
    }

    pub fn put(&self, fact: &str, value: &str) {
        let (draft, file) = (self.write("laptop/draft", value), self.file(fact));
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::rename(draft, file).unwrap();
    }

    pub fn get(&self, fact: &str) -> String {
        fs::read_to_string(self.file(fact)).unwrap_or_default().trim_end_matches('\n').to_owned()
    }

    pub fn go_offline(&self) {
        fs::remove_file(self.file("online")).unwrap();
    }

    /// So that the gateway has had the chance to do what it must not.
    pub fn wait_for_probes(&self) {
        let start = self.get("probes").len();
        eventually("further probes", || self.get("probes").len() > start + 4);
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.home.command(args);
        self.surround(&mut command);
        command
    }

    pub fn surround<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env(stand_in::SYSTEM, self.system).env(stand_in::ROOT, self.file(""));
        let bus = format!("unix:path={}", self.file("bus").display());
        command.env("DBUS_SYSTEM_BUS_ADDRESS", &bus).env("DBUS_SESSION_BUS_ADDRESS", bus)
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args), "")
    }

    pub fn serve(&self) {
        self.serve_with(&mut self.command(&["serve", "--background"]));
    }

    pub fn set_hotspot(&self, name: &str, password: &str) -> Ran {
        Ran::of(&mut self.command(&["hotspot", "set", name]), password)
    }

    /// Checks and joins in a fraction of the usual time.
    pub fn hurry(&self) {
        self.set(&[("hotspot.check_every", "100ms"), ("hotspot.retry_after", "100ms")]);
    }

    pub fn status(&self, feature: &str) -> Value {
        serde_json::from_str(&self.run(&[feature, "status", "--json"]).ok()).unwrap()
    }

    #[track_caller]
    pub fn wait_for_state(&self, feature: &str, words: &str) {
        eventually(words, || self.status(feature)["state"].as_str().unwrap().contains(words));
    }

    pub fn tell(&self, event: &str) {
        self.hook(
            event,
            "session",
            json!({ "source": "startup", "prompt": "go", "reason": "other" }),
        );
    }
}

impl Deref for Laptop {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}

/// A child that is killed when this is dropped.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

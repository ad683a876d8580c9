//! A throwaway home, and the real binary in it.

use std::fs;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use config::Paths;
use control::{Client, Health, Status, daemon};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use tempfile::TempDir;

pub struct Home {
    pub paths: Paths,
    /// `HOME`.
    pub root: PathBuf,
    /// Where commands run.
    pub project: PathBuf,
    pub address: SocketAddr,
    _dir: TempDir,
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command, input: &str) -> Self {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// What it printed. It must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    /// Its complaint. It must have failed.
    #[track_caller]
    pub fn failed(self) -> String {
        assert!(self.code.is_some_and(|code| code != 0), "{self:#?}");
        self.stderr
    }
}

/// A port that is free, from below the range that the system gives to outgoing connections.
pub fn free_address() -> SocketAddr {
    let ports = std::iter::repeat_with(|| fastrand::u16(10_000..32_000));
    ports
        .filter_map(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()?.local_addr().ok())
        .next()
        .unwrap()
}

impl Home {
    /// With a port of its own, and `upstream` in place of each vendor.
    pub fn new(upstream: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        let (paths, project) = (Paths::under(&root.join("pauseless")), root.join("project"));
        fs::create_dir(&project).unwrap();
        let home = Self { paths, root, project, address: free_address(), _dir: dir };
        home.set(&[("listen", &home.address.to_string()), ("upstream.url", upstream)]);
        let base = upstream.trim_end_matches('/');
        home.set(&[
            ("upstream.openai_url", &format!("{base}/v1")),
            ("upstream.chatgpt_url", &format!("{base}/backend-api/codex")),
        ]);
        // While this folder exists, secrets go into it, and no real keychain is touched.
        config::files::create_private_dir(&home.paths.secrets()).unwrap();
        home
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn set(&self, settings: &[(&str, &str)]) {
        config::set(&self.paths, settings).unwrap();
    }

    /// Writes a file under `HOME`.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// The text of a file under `HOME`, which is empty if there is none.
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_default()
    }

    /// Puts a shell script of this name on the PATH.
    pub fn install(&self, name: &str, script: &str) {
        let path = self.write(&format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// The one that Cargo has built, unless `PAUSELESS_TEST_BINARY` names another.
    pub fn binary() -> PathBuf {
        match std::env::var_os("PAUSELESS_TEST_BINARY") {
            Some(path) => fs::canonicalize(path).expect("PAUSELESS_TEST_BINARY names no file"),
            None => std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("pauseless"),
        }
    }

    /// A program with nothing of this computer's environment.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().current_dir(&self.project);
        command.env("HOME", &self.root).env(config::env::HOME, &self.paths.data);
        // Without these, D-Bus clients fall back to this computer's buses.
        for bus in ["DBUS_SYSTEM_BUS_ADDRESS", "DBUS_SESSION_BUS_ADDRESS"] {
            command.env(bus, format!("unix:path={}/no-bus", self.root.display()));
        }
        command.env("PATH", format!("{}/bin:/usr/bin:/bin", self.root.display()));
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(Self::binary());
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args), "")
    }

    /// Calls `pauseless hook` as a client in this test's process would, and returns its output.
    pub fn hook(&self, event: &str, session: &str, extra: Value) -> Value {
        self.hook_with(event, session, extra, &[])
    }

    pub fn hook_with(
        &self,
        event: &str,
        session: &str,
        extra: Value,
        env: &[(&str, &str)],
    ) -> Value {
        let mut payload =
            json!({ "hook_event_name": event, "session_id": session, "cwd": self.project });
        payload.as_object_mut().unwrap().extend(extra.as_object().cloned().unwrap_or_default());
        let mut command = self.command(&["hook"]);
        command
            .env(claude::app::env::CLIENT_PID, std::process::id().to_string())
            .env(claude::app::env::ATTENDED, "1");
        let output = Ran::of(command.envs(env.iter().copied()), &payload.to_string()).ok();
        serde_json::from_str(&output).unwrap_or_default()
    }

    /// Starts the real binary as the gateway.
    pub fn serve(&self) {
        self.serve_with(&mut self.command(&["serve", "--background"]));
    }

    pub fn serve_with(&self, command: &mut Command) {
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
        crate::eventually("the gateway", || {
            assert_eq!(child.try_wait().unwrap(), None, "the gateway exited");
            self.gateway_pid().is_some()
        });
        std::thread::spawn(move || child.wait());
    }

    pub fn gateway_pid(&self) -> Option<u32> {
        Some(Client::connect(&self.paths).ok()?.get::<Health>("/health").ok()?.pid)
    }

    /// SIGKILL.
    pub fn kill_gateway(&self) {
        if let Some(pid) = self.gateway_pid().filter(|pid| *pid != std::process::id()) {
            kill(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL).unwrap();
            crate::eventually("the gateway's end", || {
                daemon::running_at(&self.paths).is_none()
                    || self.gateway_pid().is_some_and(|it| it != pid)
            });
        }
    }

    pub fn client(&self) -> Client {
        Client::connect(&self.paths).unwrap()
    }

    pub fn status(&self) -> Status {
        self.client().get("/status").unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.paths.log()).unwrap_or_default()
    }

    /// The files of pauseless's own that hold `text`.
    pub fn files_holding(&self, text: &str) -> Vec<PathBuf> {
        let mut files = self.all_files_holding(text);
        files.retain(|path| path.starts_with(&self.paths.data));
        files
    }

    /// The same of all files under `HOME`.
    pub fn all_files_holding(&self, text: &str) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(&self.root).into_iter().flatten();
        let files = entries.filter(|it| it.file_type().is_file()).map(|it| it.into_path());
        files
            .filter(|path| {
                fs::read(path).is_ok_and(|it| String::from_utf8_lossy(&it).contains(text))
            })
            .collect()
    }

    /// SIGKILL for all that was started in this home.
    pub fn end_processes(&self) {
        // `run`, a hook or a supervisor may be starting the next gateway at this very moment.
        while self.kill_stragglers() {
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Ends each process that was given a path in this home, and says whether there was one.
    fn kill_stragglers(&self) -> bool {
        let (mut system, root) = (System::new().unwrap(), self.root.to_string_lossy());
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        let ours = system.processes().values().filter(|process| {
            process.environ().iter().any(|variable| variable.to_string_lossy().contains(&*root))
        });
        let pids = ours.map(|process| Pid::from_raw(process.pid().as_u32().cast_signed()));
        pids.filter(|pid| kill(*pid, Signal::SIGKILL).is_ok()).count() > 0
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the gateway's log\n{}", self.log());
        }
        self.end_processes();
    }
}

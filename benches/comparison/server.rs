//! A benchmarked server process and its resource usage.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    net::{SocketAddr, TcpListener, TcpStream},
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use tempfile::TempDir;

/// The violation log, which also receives stdout. It is outside the watched config directory.
pub const LOG_PATH: &str = "log/violations.jsonl";

/// The number of leading log lines that each round parses as JSON.
const PARSED_LINE_COUNT: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Origin,
    /// Another program that enforces the same policy as robotgate.
    Peer,
    /// Refuses every request, and logs nothing.
    FixedResponder,
    Robotgate,
}

pub struct ServerProcess {
    pub name: &'static str,
    pub address: SocketAddr,
    pub role: Role,
    process: Child,
    directory: TempDir,
}

pub fn find_free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

impl ServerProcess {
    /// Runs `command` on one core, in a directory that contains `files`, and waits until it listens on `address`.
    pub fn start(
        name: &'static str,
        role: Role,
        address: SocketAddr,
        files: &[(&str, &str)],
        command: &[&str],
    ) -> Self {
        let directory = TempDir::new().unwrap();
        for (name, text) in files {
            fs::write(directory.path().join(name), text).unwrap();
        }
        fs::create_dir(directory.path().join("log")).unwrap();
        let log = File::options()
            .create(true)
            .append(true)
            .open(directory.path().join(LOG_PATH))
            .unwrap();
        let mut taskset = Command::new("taskset");
        taskset
            .args(["-c", if role == Role::Origin { "1" } else { "0" }])
            .args(command)
            .current_dir(&directory)
            .env_remove("STATE_DIRECTORY")
            .env("XDG_STATE_HOME", directory.path())
            .env("ROBOTGATE_LOG", "error");
        let process = taskset.stdout(log).spawn().unwrap();
        let server = Self { name, address, role, process, directory };
        wait_until(name, || TcpStream::connect(address).is_ok());
        server
    }

    /// Returns the user and system CPU time of all threads.
    pub fn read_cpu_time(&self) -> Duration {
        let threads = fs::read_dir(format!("/proc/{}/task", self.process.id())).unwrap();
        let schedstats = threads
            .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
        schedstats
            .map(|line| Duration::from_nanos(line.split(' ').next().unwrap().parse().unwrap()))
            .sum()
    }

    pub fn read_resident_megabytes(&self) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
        kilobytes.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1.024e-3
    }

    /// Waits until the log contains exactly `count` violations as JSON lines, and then truncates it, so
    /// that page cache growth does not affect later rounds.
    pub fn verify_and_truncate_log(&self, count: usize) {
        let path = self.directory.path().join(LOG_PATH);
        let mut logged_count = 0;
        wait_until(self.name, || {
            // grep scans tens of megabytes quickly, whatever the profile of this build.
            let output = Command::new("grep").args(["-acF", "\"blocked\""]).arg(&path).output();
            logged_count = str::from_utf8(&output.unwrap().stdout).unwrap().trim().parse().unwrap();
            logged_count >= count
        });
        assert_eq!(logged_count, count, "in the log of {}", self.name);
        for line in BufReader::new(File::open(&path).unwrap()).lines().take(PARSED_LINE_COUNT) {
            // HAProxy keeps its file offset, which leaves NUL bytes at the start of a truncated log.
            let line = line.unwrap();
            let line = line.rsplit('\0').next().unwrap();
            let json = serde_json::from_str::<serde::de::IgnoredAny>(line);
            assert!(json.is_ok(), "{} logged {line:.300}", self.name);
        }
        fs::write(path, "").unwrap();
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn wait_until(name: &str, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(20), "timed out waiting for {name}");
        thread::sleep(Duration::from_millis(20));
    }
}

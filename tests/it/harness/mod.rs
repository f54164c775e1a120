//! The integration test harness: the robotgate binary, a mock upstream and raw HTTP clients, all
//! using threads and blocking I/O.
//!
//! ```ignore
//! let upstream = MockUpstream::start();
//! let server = TestServer::with_config(&build_site_config(&upstream, "enforce: block"));
//!
//! let request = get("/private/a").user_agent(GPTBOT).forwarded_for("192.0.2.1");
//! assert_eq!(server.send(&request).status, 403);
//! assert_eq!(server.wait_for_event("blocked")["source"]["ip"], "192.0.2.1");
//! assert!(upstream.get_requests().is_empty());
//! ```

mod directory;
mod external_programs;
mod fixtures;
mod http1;
mod http2;
mod load_generator;
mod message;
mod paths;
mod process;
mod server;
mod tls;
mod upstream;
mod wait;

pub use directory::{TestDirectory, encode_text_variants};
pub use external_programs::{find_free_address, run_chromium, spawn_server, start_nginx};
pub use fixtures::{CHROME, CURL, FEEDLY, GOOGLEBOT, GPTBOT, ROBOTS_TXT};
pub use http1::{Http1Connection, send_request};
pub use http2::Http2Connection;
pub use load_generator::LoadGenerator;
pub use message::{Headers, Request, Response, build_request, get};
pub use nix::sys::signal::Signal;
pub use paths::{get_ci_path, get_repository_path, get_shared_data_path};
pub use process::{
    Process, ProcessOutput, TestCommand, build_command, build_robotgate_command, parse_json_lines,
};
pub use server::{ADMIN_CONFIG, TestServer, build_site_config};
pub use tls::{CertificateAuthority, TLS_CONFIG, create_crypto_provider};
pub use upstream::MockUpstream;
pub use wait::{TEST_TIMEOUT, wait_for, wait_until};

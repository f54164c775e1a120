//! `cargo install`, from a git URL and from the packaged crate. These are debug builds.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::helpers::{assert_serves_and_enforces, run_at_low_priority};
use crate::harness::{
    MockUpstream, ROBOTS_TXT, TestDirectory, TestServer, build_command, build_site_config,
    get_repository_path,
};

/// Serializes installs, because they write the same binary in a shared target directory.
static BUILD_LOCK: Mutex<()> = Mutex::new(());

/// The directory persists between runs, so that the dependencies are built only once.
fn get_target_directory() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("install")
}

/// Each variable in `disabled_tools` names a program that fails.
fn run_cargo(directory: &Path, args: &[&str], disabled_tools: &[&str]) -> String {
    run_at_low_priority(|command| {
        command
            .arg(env!("CARGO"))
            .args(args)
            .arg("--target-dir")
            .arg(get_target_directory())
            .envs(disabled_tools.iter().map(|variable| (variable, "false")))
            .current_dir(directory)
    })
}

/// Installs from `source_args` into `directory` and tests the binary.
fn install_and_verify(directory: &TestDirectory, source_args: &[&str], disabled_tools: &[&str]) {
    let args = [&["install", "--debug", "--root=."], source_args].concat();
    {
        let _build_guard = BUILD_LOCK.lock();
        run_cargo(directory.path(), &args, disabled_tools);
    }

    let upstream = MockUpstream::start();
    directory.write("robots.txt", ROBOTS_TXT);
    directory.write("robotgate.yaml", build_site_config(&upstream, "enforce: block"));
    let serve_command =
        build_command(directory.join("bin/robotgate"), ["serve", "--config", "robotgate.yaml"]);
    assert_serves_and_enforces(&TestServer::launch(serve_command.current_dir(directory)));
}

#[test]
#[ignore = "needs git and the crates registry; .ci/run runs it"]
fn installs_from_git_without_cmake_locked_and_unlocked() {
    // Commits the working tree, including uncommitted changes, to a temporary repository.
    let remote = TestDirectory::new();
    build_command("git", ["init", "--bare"]).current_dir(&remote).output().assert_exit_code(0);
    for git_args in ["add --all", "-c user.name=test -c user.email= commit --no-gpg-sign -m test"] {
        let git = build_command("git", git_args.split(' ')).env("GIT_DIR", remote.path());
        git.env("GIT_WORK_TREE", get_repository_path(""))
            .current_dir(&remote)
            .output()
            .assert_exit_code(0);
    }

    let url = format!("file://{}", remote.path().display());
    let disabled_tools = ["CMAKE", "CXX"];
    install_and_verify(
        &TestDirectory::new(),
        &["--git", &url, "--locked", "robotgate"],
        &disabled_tools,
    );
    install_and_verify(&TestDirectory::new(), &["--git", &url, "robotgate"], &disabled_tools);
}

#[test]
#[ignore = "needs cmake and the crates registry; .ci/run runs it"]
fn installs_from_packaged_crate_with_cmake() {
    const PACKAGE_NAME: &str = concat!("robotgate-", env!("CARGO_PKG_VERSION"));
    run_cargo(&get_repository_path(""), &["package", "--no-verify", "--allow-dirty"], &[]);
    let (directory, package_path) = (
        TestDirectory::new(),
        get_target_directory().join(format!("package/{PACKAGE_NAME}.crate")),
    );
    // Files in a crate have a fixed mtime. Without -m, cargo would reuse a stale build.
    build_command("tar", ["-xmf".as_ref(), &*package_path])
        .current_dir(&directory)
        .output()
        .assert_exit_code(0);

    install_and_verify(&directory, &["--locked", "--path", PACKAGE_NAME], &[]);
}

//! The configs and commands in the Docker and Kubernetes examples, run without a container.

use serde::Deserialize;
use serde_json::Value;

use super::helpers::{assert_serves_and_enforces, read_repository_file};
use crate::harness::{
    MockUpstream, TestDirectory, TestServer, build_request, build_robotgate_command, get,
};

/// Returns the object of this `kind` in the Kubernetes example.
pub fn load_manifest(kind: &str) -> Value {
    let text = read_repository_file("examples/kubernetes/sidecar.yaml");
    let documents = serde_yaml::Deserializer::from_str(&text);
    let mut objects = documents.map(|document| Value::deserialize(document).unwrap());
    objects.find(|object| object["kind"] == kind).unwrap()
}

fn load_sidecar_spec() -> Value {
    load_manifest("Deployment")["spec"]["template"]["spec"]["containers"][0].clone()
}

/// Returns the item called `name` in the sidecar's `list_key` list.
fn find_sidecar_item(list_key: &str, name: &str) -> Value {
    load_sidecar_spec()[list_key]
        .as_array()
        .unwrap()
        .iter()
        .find(|item| item["name"] == name)
        .unwrap()
        .clone()
}

/// Runs robotgate with `args`, with the pod's volumes under a temporary root directory.
fn start_with_pod_volumes(args: &Value, upstream: &MockUpstream) -> TestServer {
    let (root_directory, files) = (TestDirectory::new(), &load_manifest("ConfigMap")["data"]);
    let mut config = files["robotgate.yaml"].as_str().unwrap().to_owned();
    for port in ["http", "admin"] {
        let address = format!("0.0.0.0:{}", find_sidecar_item("ports", port)["containerPort"]);
        assert!(config.contains(&address), "the config has no listener on {address}");
        config = config.replace(&address, "127.0.0.1:0");
    }
    let config = config
        .replace("http://127.0.0.1:3000", &upstream.get_url())
        .replace("${file:", &format!("${{file:{}", root_directory.path().display()));
    for (volume, name, content) in [
        ("config", "robotgate.yaml", &*config),
        ("config", "robots.txt", files["robots.txt"].as_str().unwrap()),
        ("secrets", "admin-token", "test-token"),
    ] {
        let mount = find_sidecar_item("volumeMounts", volume);
        root_directory.write(&format!(".{}/{name}", mount["mountPath"].as_str().unwrap()), content);
    }
    let args = args.as_array().unwrap().iter();
    let args = args.map(|arg| arg.as_str().unwrap().trim_start_matches('/'));
    TestServer::launch(build_robotgate_command(args).current_dir(&root_directory))
}

#[test]
fn sidecar_enforces_passes_probes_and_reads_token_from_secret() {
    let upstream = MockUpstream::start();
    let server = start_with_pod_volumes(&load_sidecar_spec()["args"], &upstream);

    assert_serves_and_enforces(&server);
    for probe in ["readinessProbe", "livenessProbe"] {
        let probe_spec = &load_sidecar_spec()[probe]["httpGet"];
        assert_eq!(probe_spec["port"], "admin");
        assert_eq!(
            server.send_admin_request(&get(probe_spec["path"].as_str().unwrap())).status,
            200
        );
    }
    let unban_request = build_request("DELETE", "/bans?all");
    assert_eq!(server.send_admin_request(&unban_request).status, 401);
    assert_eq!(
        server
            .send_admin_request(&unban_request.header("Authorization", "Bearer test-token"))
            .status,
        200
    );
}

#[test]
fn docker_default_command_serves_mounted_config() {
    let dockerfile = read_repository_file("examples/docker/Dockerfile");
    let command = dockerfile.lines().find_map(|line| line.strip_prefix("CMD ")).unwrap();
    let upstream = MockUpstream::start();
    assert_serves_and_enforces(&start_with_pod_volumes(
        &serde_json::from_str(command).unwrap(),
        &upstream,
    ));
}

#[test]
fn image_and_sidecar_have_a_writable_state_directory() {
    let dockerfile = read_repository_file("examples/docker/Dockerfile");
    let directory =
        dockerfile.lines().find_map(|line| line.strip_prefix("ENV STATE_DIRECTORY=")).unwrap();
    assert!(dockerfile.contains(&format!("install -d -o 65532 -g 65532 -m 700 {directory}")));
    let mount = find_sidecar_item("volumeMounts", "state");
    assert_eq!((&mount["mountPath"], &mount["readOnly"]), (&directory.into(), &Value::Null));
}

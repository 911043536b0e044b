//! The manifests in `deploy/`, against the Kubernetes schema and the restricted Pod Security profile.

use std::fs;

use agentd_tests::{World, repository};
use serde_json::{Value, json};

use super::tool;

fn pod_text() -> String {
    fs::read_to_string(repository().join("deploy/pod.yaml")).expect("read the pod")
}

fn pod() -> Value {
    serde_norway::from_str(&pod_text()).expect("the pod is YAML")
}

#[test]
fn the_manifests_fit_the_kubernetes_schema() {
    let world = World::new();
    let validate = world.program(tool("python/bin/kubernetes-validate"));
    // gRPC probes are stable since 1.27.
    let validate = validate.words("--strict -k 1.27 -k 1.37");
    let files =
        fs::read_dir(repository().join("deploy")).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.collect();
    let texts = files.iter().map(|file| fs::read_to_string(file).unwrap());
    let objects: usize = texts.map(|text| text.matches("\nkind: ").count()).sum();

    let report = files.iter().fold(validate.clone(), |command, file| command.arg(file)).output();
    // The validator only warns about a kind that has no schema, so the test counts the files that
    // it checked.
    assert_eq!(report.succeeds().text().matches(" passed for ").count(), objects * 2);

    world.write("pod.yaml", pod_text().replace("readinessProbe", "readynessProbe"));
    let report = validate.arg("pod.yaml").output().exits(1).text();
    assert!(report.contains("'readynessProbe' was unexpected"), "{report}");
}

#[test]
fn the_pod_meets_each_rule_of_the_restricted_profile() {
    assert_eq!(broken_rules(&pod()), [""; 0]);

    let own = "/spec/securityContext";
    let main = "/spec/containers/0/securityContext";
    let init = "/spec/initContainers/0/securityContext";
    let apparmor = "container.apparmor.security.beta.kubernetes.io/sandbox";
    for (rule, place, field, value) in [
        ("HostProcess", own, "windowsOptions", json!({"hostProcess": true})),
        ("Host Namespaces", "/spec", "hostPID", json!(true)),
        ("Privileged ContainerGuard", init, "privileged", json!(true)),
        ("Host Ports", "/spec/containers/0/ports/0", "hostPort", json!(7000)),
        ("Host Probes", "/spec/containers/0/livenessProbe", "tcpSocket", json!({"host": "a"})),
        ("AppArmor", main, "appArmorProfile", json!({"type": "Unconfined"})),
        ("AppArmor", "/metadata", "annotations", json!({apparmor: "unconfined"})),
        ("SELinux", own, "seLinuxOptions", json!({"type": "spc_t"})),
        ("/proc Mount Type", main, "procMount", json!("Unmasked")),
        ("Sysctls", own, "sysctls", json!([{"name": "kernel.msgmax", "value": "1"}])),
        ("Volume Types", "/spec/volumes/0", "hostPath", json!({"path": "/srv"})),
        ("Privilege Escalation", init, "allowPrivilegeEscalation", Value::Null),
        ("Running as Non-root", own, "runAsNonRoot", Value::Null),
        ("Running as Non-root user", main, "runAsUser", json!(0)),
        ("Seccomp", own, "seccompProfile", Value::Null),
        ("Capabilities", main, "capabilities", json!({"drop": ["ALL"], "add": ["CHOWN"]})),
        ("Capabilities", init, "capabilities", Value::Null),
    ] {
        let mut pod = pod();
        pod.pointer_mut(place).unwrap()[field] = value;
        assert_eq!(broken_rules(&pod), [rule]);
    }
}

#[test]
fn the_pod_fits_the_daemons_life_cycle() {
    let spec = &pod()["spec"];
    let sandbox = &spec["containers"][0];
    let flag = |name: &str| {
        items(&sandbox["args"])
            .find_map(|argument| argument.as_str()?.strip_prefix(name))
            .expect(name)
    };
    let grace: u64 = flag("--grace-period=").trim_end_matches('s').parse().unwrap();
    assert!(spec["terminationGracePeriodSeconds"].as_u64().unwrap() > grace);
    assert_eq!((flag("--exit-when-idle"), &spec["restartPolicy"]), ("", &json!("OnFailure")));
    for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
        assert_eq!(flag("--health-listen="), format!("0.0.0.0:{}", sandbox[probe]["grpc"]["port"]));
    }
    assert_eq!(spec["automountServiceAccountToken"], false);
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The controls of the baseline and restricted profiles that `pod` breaks, by their names in the Pod
/// Security Standards. Where those allow a list of values that we do not need, this allows none.
fn broken_rules(pod: &Value) -> Vec<&'static str> {
    let spec = &pod["spec"];
    let own = &spec["securityContext"];
    let lists = ["initContainers", "containers", "ephemeralContainers"];
    let containers: Vec<_> = lists.iter().flat_map(|list| items(&spec[list])).collect();
    let contexts = || containers.iter().map(|container| &container["securityContext"]);
    let nowhere = |field: &str| contexts().chain([own]).all(|context| context[field].is_null());
    // The pod may set the value for all its containers, and no container may override it.
    let everywhere = |path: &str, wanted: Value| {
        own.pointer(path).is_none_or(|value| *value == wanted)
            && contexts()
                .all(|context| context.pointer(path).or(own.pointer(path)) == Some(&wanted))
    };
    let mut actions = containers.iter().flat_map(|container| {
        let hooks = ["postStart", "preStop"].map(|hook| &container["lifecycle"][hook]);
        [&container["startupProbe"], &container["readinessProbe"], &container["livenessProbe"]]
            .into_iter()
            .chain(hooks)
    });
    let mut ports = containers.iter().flat_map(|container| items(&container["ports"]));
    let mut sources =
        items(&spec["volumes"]).flat_map(|volume| volume.as_object().expect("a map").keys());
    let is_annotated = pod["metadata"]["annotations"].to_string().contains("container.apparmor");
    let only_drops = json!({"drop": ["ALL"]});
    let rules = [
        ("HostProcess", nowhere("windowsOptions")),
        (
            "Host Namespaces",
            ["hostNetwork", "hostPID", "hostIPC"].iter().all(|field| spec[field] != true),
        ),
        ("Privileged ContainerGuard", nowhere("privileged")),
        ("Host Ports", ports.all(|port| port["hostPort"].is_null())),
        (
            "Host Probes",
            actions.all(|action| {
                action["httpGet"]["host"].is_null() && action["tcpSocket"]["host"].is_null()
            }),
        ),
        ("AppArmor", nowhere("appArmorProfile") && !is_annotated),
        ("SELinux", nowhere("seLinuxOptions")),
        ("/proc Mount Type", nowhere("procMount")),
        ("Sysctls", nowhere("sysctls")),
        // This covers the baseline's HostPath Volumes.
        ("Volume Types", sources.all(|key| ["name", "emptyDir", "secret"].contains(&key.as_str()))),
        (
            "Privilege Escalation",
            contexts().all(|context| context["allowPrivilegeEscalation"] == false),
        ),
        ("Running as Non-root", everywhere("/runAsNonRoot", json!(true))),
        (
            "Running as Non-root user",
            contexts().chain([own]).all(|context| context["runAsUser"] != 0),
        ),
        ("Seccomp", everywhere("/seccompProfile/type", json!("RuntimeDefault"))),
        ("Capabilities", contexts().all(|context| context["capabilities"] == only_drops)),
    ];
    rules.into_iter().filter(|(_, holds)| !holds).map(|(rule, _)| rule).collect()
}

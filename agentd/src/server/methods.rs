//! The API's methods, and which of them only read.

use std::{collections::HashMap, sync::LazyLock};

use prost::Message;

/// What the read-only token may call, and the audit leaves out. Anything else counts as a change.
const READS: &[&str] = &[
    "Attach",
    "AttachExec",
    "DiffCheckpoints",
    "DownloadTree",
    "ExportCheckpoint",
    "GetAgent",
    "GetDaemon",
    "GetMetrics",
    "GetSession",
    "GitDiff",
    "GitStatus",
    "GlobFiles",
    "GrepFiles",
    "InspectSession",
    "ListAgents",
    "ListCheckpoints",
    "ListExecs",
    "ListFiles",
    "ListModels",
    "ListPorts",
    "ListSessions",
    "ReadFile",
    "ServerReflectionInfo",
    "StatFile",
    "VerifySession",
    "WatchFiles",
    "WatchProgress",
    "WatchSessions",
];

const REFLECTION: [&str; 2] =
    ["grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection"];

/// Each method's name, by the path of its calls.
static NAMES: LazyLock<HashMap<String, String>> = LazyLock::new(|| {
    let files = Descriptors::decode(agentd_proto::DESCRIPTORS).unwrap_or_default().files;
    let mut methods =
        REFLECTION.map(|service| (service.to_owned(), "ServerReflectionInfo".to_owned())).to_vec();
    for File { package, services } in files {
        for Service { name, methods: own } in services {
            methods.extend(own.into_iter().map(|rpc| (format!("{package}.{name}"), rpc.name)));
        }
    }
    methods.into_iter().map(|(service, name)| (format!("/{service}/{name}"), name)).collect()
});

#[derive(Clone, Copy)]
pub struct Method {
    /// Never a caller's own text, so it is fit for a label.
    pub name: &'static str,
    pub only_reads: bool,
}

impl Method {
    pub fn at(path: &str) -> Self {
        let name = NAMES.get(path).map_or("unknown", String::as_str);
        Self { name, only_reads: READS.contains(&name) }
    }
}

// The few fields of `FileDescriptorSet` that are needed. The rest would slow the first call.

#[derive(Message)]
struct Descriptors {
    #[prost(message, repeated, tag = "1")]
    files: Vec<File>,
}

#[derive(Message)]
struct File {
    #[prost(string, tag = "2")]
    package: String,
    #[prost(message, repeated, tag = "6")]
    services: Vec<Service>,
}

#[derive(Message)]
struct Service {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    methods: Vec<Rpc>,
}

#[derive(Message)]
struct Rpc {
    #[prost(string, tag = "1")]
    name: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHANGES: &[&str] = &[
        "AnswerApproval",
        "CreateCheckpoint",
        "CreateSession",
        "DestroySession",
        "Diagnose",
        "EditFile",
        "ForkSession",
        "ForwardPort",
        "GitClone",
        "HibernateSession",
        "InterruptSession",
        "LabelSession",
        "MakeDirectory",
        "MoveFile",
        "RemoveFile",
        "ResizeExec",
        "ResizeSession",
        "RestoreSession",
        "SendMessage",
        "SignalExec",
        "SignalSession",
        "StartExec",
        "StopExec",
        "StopSession",
        "UploadTree",
        "WriteExecInput",
        "WriteFile",
        "WriteInput",
    ];

    #[test]
    fn every_method_is_listed_as_a_read_or_as_a_change() {
        assert!(Method::at("/agentd.v1.SessionService/GetSession").only_reads);
        assert!(!Method::at("/agentd.v1.OtherService/GetSession").only_reads);
        for name in NAMES.values().map(String::as_str) {
            assert!(READS.contains(&name) != CHANGES.contains(&name), "put {name} in one list");
        }
    }
}

//! What some processes are, and how much CPU time and memory they use.

use std::time::{Duration, SystemTime};

use agentd_types::{ApiError, ErrorCode, Result};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// How much of a command line is kept.
const MAX_COMMAND_BYTES: usize = 1024;

pub struct ProcessInfo {
    pub pid: u32,
    pub parent: u32,
    pub command: String,
    pub cpu_time: Duration,
    pub resident_bytes: u64,
    pub started_at: SystemTime,
}

/// Reads `/proc`, for these processes only. Those that have gone are left out.
pub fn describe_processes(pids: &[u32]) -> Result<Vec<ProcessInfo>> {
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_cpu().with_memory();
    let wanted = wanted.with_cmd(UpdateKind::Always);
    let mut found = Vec::new();
    // A `System` holds a descriptor and the whole command line of each process that it has read.
    for batch in pids.chunks(32) {
        let mut system = System::new().map_err(|error| {
            let message = format!("cannot read the process table: {error}");
            ApiError::new(ErrorCode::Internal, message, "Mount /proc.")
        })?;
        let batch: Vec<_> = batch.iter().copied().map(Pid::from_u32).collect();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&batch), false, wanted);
        found.extend(batch.iter().filter_map(|pid| system.process(*pid)).map(describe));
    }
    Ok(found)
}

fn describe(process: &Process) -> ProcessInfo {
    let words: Vec<_> = process.cmd().iter().map(|word| word.to_string_lossy()).collect();
    let command = match words.join(" ") {
        line if line.is_empty() => format!("[{}]", process.name().display()),
        line => line[..line.floor_char_boundary(MAX_COMMAND_BYTES)].to_owned(),
    };
    ProcessInfo {
        pid: process.pid().as_u32(),
        parent: process.parent().map_or(0, Pid::as_u32),
        command,
        cpu_time: Duration::from_millis(process.accumulated_cpu_time()),
        resident_bytes: process.memory(),
        started_at: SystemTime::UNIX_EPOCH + Duration::from_secs(process.start_time()),
    }
}

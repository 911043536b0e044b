//! One agent process: its launch, its stdin, and the events that its output gives rise to.
//!
//! A `LaunchSpec` is checked and becomes a `Launch`. A `Launcher` spawns that, and a `Runner` then
//! follows the process through its adapter.

mod activity;
mod agent;
mod environment;
mod exit;
mod launch;
mod launcher;
mod process;
mod repository;
mod stdin;
mod turn;

pub use self::{
    agent::{Runner, RunnerEvent},
    exit::{ExitReport, report_exit},
    launch::{Launch, LaunchSpec, check_no_overlap, run_as_ids},
    launcher::{Launcher, SandboxLauncher, SpawnOptions},
    repository::clone_repository,
};
#[cfg(test)]
pub use self::{
    launcher::SpawnedAgent,
    process::{AgentProcess, ProcessOutput},
    stdin::Stdin,
};

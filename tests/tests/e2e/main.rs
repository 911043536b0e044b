//! End-to-end tests of the real binaries, one module per topic. A test that guards one of the
//! project's promises is named after it.

mod approvals;
mod attach;
mod chat;
mod clients;
mod config;
mod confinement;
mod control_plane;
mod daemon;
mod defaults;
mod durability;
mod encryption;
mod errors;
mod everyday;
mod exec;
mod files;
mod format_1;
mod format_1_features;
mod format_agent_events;
mod format_suspended_turn;
mod git;
mod harness;
mod history;
mod http2;
mod inspect;
mod later_release;
mod limits;
mod main_job;
mod manual;
mod messages;
mod newcomer;
mod observability;
mod on_demand;
mod ordinary_work;
mod output;
mod package_managers;
mod pi;
mod pi_set_up;
mod readme;
mod recovery;
mod run_options;
mod services;
mod sessions;
mod signals;
mod sleep;
mod stores;
mod terminal;
mod tls;
mod tokens;
mod top;
mod undo;
mod why;
mod work;
mod workspace;

/// Makes a script wait until the test writes the file `go` in the workspace.
const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.05; done";

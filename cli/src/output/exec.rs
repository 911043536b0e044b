//! Commands, services and ports as text and as JSON.

use std::borrow::Cow;

use agentd_client::v1::{Exec, Port};
use serde_json::{Value, json};

use super::{
    text::table,
    value::{present, rfc3339},
};

/// How much of a command a row of the list shows.
const MAX_COMMAND_CHARS: usize = 120;

pub fn json(exec: &Exec) -> Value {
    let exit = exec.exit.as_ref();
    json!({
        "id": exec.id,
        "state": state(exec),
        "command": words(exec).collect::<Value>(),
        "shell": exec.shell,
        "background": exec.background,
        "terminal": exec.terminal,
        "pid": exec.pid,
        "startedAt": rfc3339(exec.started_at),
        "logPath": present(&String::from_utf8_lossy(&exec.log_path)),
        "outputBytes": exec.output_bytes,
        "exitCode": exit.map(|exit| exit.exit_code),
        "signal": exit.map(|exit| exit.signal).filter(|signal| *signal != 0),
        "timedOut": exit.is_some_and(|exit| exit.timed_out),
        "cause": exit.and_then(|exit| present(&exit.cause)),
    })
}

/// What the caller needs to know of a service that has just started.
pub fn receipt(exec: &Exec) -> String {
    let log = String::from_utf8_lossy(&exec.log_path).into_owned();
    let fields = [("ID", exec.id.clone()), ("PID", pid(exec)), ("Log", log)];
    table(fields.map(|(label, value)| [label.to_owned(), value]))
}

/// One row for each command.
pub fn list(execs: &[Exec]) -> String {
    let header = ["ID", "KIND", "STATE", "PID", "COMMAND"].map(String::from);
    let rows = execs.iter().map(|exec| {
        let kind = match (exec.background, exec.terminal) {
            (true, _) => "service",
            (false, true) => "terminal",
            (false, false) => "command",
        };
        let state = match &exec.exit {
            Some(exit) if exit.timed_out => "timed out".to_owned(),
            Some(exit) => format!("exited {}", exit.exit_code),
            None => state(exec).to_owned(),
        };
        [exec.id.clone(), kind.to_owned(), state, pid(exec), command_line(exec)]
    });
    table([header].into_iter().chain(rows))
}

pub fn port_json(port: &Port) -> Value {
    json!({ "port": port.port, "address": port.address, "pid": port.pid, "program": port.program })
}

/// One row for each listening socket.
pub fn ports(ports: &[Port]) -> String {
    let header = ["PORT", "ADDRESS", "PID", "PROGRAM"].map(String::from);
    let rows = ports.iter().map(|Port { port, address, pid, program }| {
        [port.to_string(), address.clone(), pid.to_string(), program.clone()]
    });
    table([header].into_iter().chain(rows))
}

fn state(exec: &Exec) -> &'static str {
    match (&exec.exit, exec.pid) {
        (Some(_), _) => "exited",
        (None, Some(_)) => "running",
        (None, None) => "asleep",
    }
}

fn pid(exec: &Exec) -> String {
    exec.pid.map_or_else(|| "-".to_owned(), |pid| pid.to_string())
}

fn words(exec: &Exec) -> impl Iterator<Item = Cow<'_, str>> {
    exec.command.iter().map(|word| String::from_utf8_lossy(word))
}

/// Quotes show where an argument ends.
fn command_line(exec: &Exec) -> String {
    let quoted = words(exec).map(|word| {
        let is_plain = exec.shell || !(word.is_empty() || word.contains(char::is_whitespace));
        if is_plain { word.into_owned() } else { format!("'{word}'") }
    });
    let line = quoted.collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(MAX_COMMAND_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_shows_where_arguments_end_and_cannot_steer_the_terminal() {
        let command = vec!["echo".into(), "a b".into(), "\x1b[2J".into()];
        let listed = list(&[Exec { id: "x".into(), command, pid: Some(7), ..Default::default() }]);
        assert!(listed.ends_with(r"running  7    echo 'a b' \u{1b}[2J"), "{listed}");
    }
}

//! What must keep working under the default policy.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::site::{BINARY, Site, exists, host_pid, succeeds};

#[test]
fn everyday_shell_work_succeeds_and_leaves_nothing_behind() {
    let site = Site::new();
    let script = r#"set -e
        mkdir a b; echo x > a/f; ln a/f b/link; perl -e 'rename "a/f", "b/f" or die'
        echo x > /dev/null; cat <(echo x) /proc/self/status > "$TMPDIR/f"; exec 3<> /dev/ptmx
        mkdir "$HOME/cache"; touch "$HOME/cache/f"; chmod 500 "$HOME/cache"
        rm -r a b; echo done > /dev/stdout"#;
    assert_eq!(succeeds(&mut site.shell(&[], script)), "done\n");
    for directory in ["workspace", "home", "tmp"] {
        assert_eq!(site.path(directory).read_dir().unwrap().count(), 0, "{directory}");
    }
}

#[test]
fn dev_stderr_reaches_a_file_outside_the_workspace() {
    let site = Site::new();
    let log = site.path("outside/log");
    succeeds(site.shell(&[], "echo logged > /dev/stderr").stderr(File::create(&log).unwrap()));
    assert_eq!(fs::read_to_string(log).unwrap(), "logged\n");
}

#[test]
fn a_package_and_its_interpreter_run_from_the_real_home() {
    let site = Site::new();
    let runtime = "#!/bin/sh\ncat \"${0%/*}/../lib/runtime\"; exec sh \"$@\"";
    site.write_program("home/prefix/bin/runtime", runtime);
    site.write("home/prefix/lib/runtime", "runtime\n");
    site.write("home/prefix/credentials.toml", "secret\n");
    let tool = "#!/usr/bin/env runtime\ncd ../home; cat app/node_modules/dep/index app/.npmrc \
                prefix/credentials.toml; true";
    site.write_program("home/app/node_modules/tool/dist/cli", tool);
    site.write("home/app/node_modules/dep/index", "dependency\n");
    site.write("home/app/.npmrc", "secret\n");
    fs::create_dir(site.path("home/bin")).unwrap();
    symlink("../app/node_modules/tool/dist/cli", site.path("home/bin/tool")).unwrap();

    let path = format!("{0}/bin:{0}/prefix/bin:/usr/bin:/bin", site.path("home").display());
    let run = |args: &[&str]| succeeds(site.command(BINARY).env("PATH", &path).args(args));
    assert_eq!(run(&["--", "tool"]), "runtime\ndependency\n");
    assert_eq!(run(&["--no-sandbox", "--", "tool"]), "runtime\ndependency\nsecret\nsecret\n");
}

#[test]
fn the_exit_status_is_the_commands_own() {
    let site = Site::new();
    assert_eq!(site.shell(&[], "exit 42").status().unwrap().code(), Some(42));
    assert_eq!(site.shell(&[], "kill -KILL $$").status().unwrap().code(), Some(137));
}

#[test]
fn a_signal_is_forwarded_and_a_detached_child_is_swept() {
    let site = Site::new();
    let script = "setsid sh -c 'echo $$; exec sleep 999' & wait";
    let mut run = site.shell(&[], script).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(run.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let detached = host_pid(run.id(), &line);
    assert!(exists(detached));
    kill(Pid::from_raw(run.id().cast_signed()), Signal::SIGTERM).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(143));
    assert!(!exists(detached));
}

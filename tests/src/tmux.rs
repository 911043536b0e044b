//! A real terminal: a command in a private `tmux` server, whose screen can be read.

use std::ffi::OsStr;
use std::path::Path;
use std::{fs, thread};

use tempfile::TempDir;

use crate::binaries::tools;
use crate::{Invocation, eventually};

const SETTINGS: &str = "set -g status off
set -g default-terminal screen-256color
set -s escape-time 0
";

/// Runs the command, records the terminal's modes before and after it, and then sleeps so that the
/// screen can still be read.
const WRAPPER: &str = r#"stty -g >"$0/before"; trap : INT; "$@"; echo $? >"$0/ending"
stty -g >"$0/after"; mv "$0/ending" "$0/status"; exec sleep 300"#;

/// One terminal with one command. Dropping it hangs up, and shows the screen if the test is failing.
pub struct Tmux {
    tmux: Invocation,
    directory: TempDir,
}

impl Tmux {
    /// Starts `command` on a terminal of this size. None of its arguments may end in `;`.
    #[track_caller]
    pub fn start(command: Invocation, columns: u16, rows: u16) -> Self {
        let directory = TempDir::with_prefix("agentd-tmux-").expect("make a temporary directory");
        let settings = directory.path().join("settings");
        fs::write(&settings, SETTINGS).expect("write the settings of tmux");
        let tmux = Invocation::new(&tools().join("tmux"), Path::new("/")).words("-u -f");
        let tmux = tmux.arg(settings).arg("-S").arg(directory.path().join("socket"));
        let start = tmux.clone().words(&format!("new-session -d -x {columns} -y {rows}"));
        let start = start.sh(WRAPPER).arg(directory.path());
        command.env("LANG", "C.UTF-8").under(&start).output().succeeds();
        Self { tmux, directory }
    }

    /// Presses keys, which have the names that `tmux` gives them: `"C-c Down Enter q"`.
    #[track_caller]
    pub fn press(&self, keys: &str) {
        self.call("send-keys --", keys.split_whitespace());
    }

    /// Types text as it is.
    #[track_caller]
    pub fn type_text(&self, text: &str) {
        self.call("send-keys -H", text.bytes().map(|byte| format!("{byte:02x}")));
    }

    /// Types text, then presses Enter.
    #[track_caller]
    pub fn enter(&self, line: &str) {
        self.type_text(&format!("{line}\r"));
    }

    /// Changes the terminal's size.
    #[track_caller]
    pub fn resize(&self, columns: u16, rows: u16) {
        self.call("resize-window -x", [columns.to_string(), "-y".into(), rows.to_string()]);
    }

    /// The text on the screen, a line for each row.
    #[track_caller]
    pub fn screen(&self) -> String {
        self.call("capture-pane", ["-p"])
    }

    /// The screen, with the escape sequences of its colours.
    #[track_caller]
    pub fn screen_with_escapes(&self) -> String {
        self.call("capture-pane", ["-p", "-e"])
    }

    /// The value of one of the variables of `tmux`, such as `alternate_on` or `cursor_flag`.
    #[track_caller]
    pub fn variable(&self, name: &str) -> String {
        self.call("display-message -p", [format!("#{{{name}}}")]).trim_end().to_owned()
    }

    /// Waits until the screen shows `text`, and returns the screen.
    #[track_caller]
    pub fn until(&self, text: &str) -> String {
        self.until_screen(&format!("shows {text:?}"), |screen| screen.contains(text))
    }

    /// Waits until `holds` is true of the screen, and returns the screen.
    #[track_caller]
    pub fn until_screen(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        let mut screen = String::new();
        eventually(&format!("the screen {what}"), || {
            screen = self.screen();
            holds(&screen)
        });
        screen
    }

    /// Waits for the command's exit status, and asserts that it put the terminal back as it was.
    #[track_caller]
    pub fn finish(&self) -> i32 {
        let read = |name| fs::read_to_string(self.directory.path().join(name));
        eventually("the command in the terminal ends", || read("status").is_ok());
        assert_eq!(read("after").ok(), read("before").ok(), "the terminal's modes have changed");
        eventually("the main screen and the cursor are back", || {
            self.variable("alternate_on") == "0" && self.variable("cursor_flag") == "1"
        });
        read("status").ok().and_then(|status| status.trim().parse().ok()).expect("an exit status")
    }

    #[track_caller]
    fn call(&self, words: &str, rest: impl IntoIterator<Item: AsRef<OsStr>>) -> String {
        let call = rest.into_iter().fold(self.tmux.clone().words(words), Invocation::arg);
        call.output().succeeds().text()
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        if thread::panicking() {
            let screen = self.tmux.clone().words("capture-pane -p").output().text();
            eprintln!("=== the terminal\n{screen}");
        }
        self.tmux.clone().arg("kill-server").output();
    }
}

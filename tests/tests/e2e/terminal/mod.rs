//! Commands and agents on a terminal, driven in `tmux` as a person would drive them.

// Lets Clippy see that the functions which the tests share are test code too.
#![cfg(test)]

mod agents;
mod commands;

use agentd_tests::{Tmux, World};

/// A full-screen program. It shows its size and the keys that it has had, and ends at `q`.
const EDITOR: &str = r#"
import curses, os, sys

def main(screen):
    keys = []
    curses.curs_set(0)
    # Asks where the cursor is. A terminal that is shown this again would answer again.
    os.write(1, b"\x1b[6n")
    while True:
        rows, columns = screen.getmaxyx()
        screen.erase()
        screen.addstr(0, 0, f"size {columns}x{rows} on {os.environ['TERM']}", curses.A_BOLD)
        screen.addstr(2, 0, "keys <" + "".join(keys) + ">")
        screen.addstr(rows - 1, columns - 7, "corner")
        try:
            key = screen.getkey()
        except KeyboardInterrupt:
            key = "!"
        except curses.error:
            continue
        if key == "q":
            return
        if key == "KEY_UP":
            keys.append("^")
        elif key in ("!", "R") or key.islower():
            keys.append(key)

curses.wrapper(main)
sys.exit(6)
"#;

/// Writes the program into the workspace, and returns its command.
fn editor(world: &World) -> &'static str {
    world.write("editor.py", EDITOR);
    "-- python3 editor.py"
}

/// Waits until the editor has drawn itself at this size.
#[track_caller]
fn until_drawn(tmux: &Tmux, columns: usize, rows: usize) {
    let corner = format!("{:>1$}", "corner", columns - 1);
    tmux.until_screen(&format!("is drawn at {columns}x{rows}"), |screen| {
        screen.starts_with(&format!("size {columns}x{rows} "))
            && screen.lines().nth(rows - 1) == Some(&corner)
    });
}

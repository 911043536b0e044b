//! Makes raw system calls for the confinement tests, and says how the kernel answered.
//!
//! ```text
//! probe "VERB [OPERAND]"...   one line for each: `allowed`, an error number's name, or a signal's
//! probe --burst COUNT         forks up to COUNT children, which last until stdin ends
//! probe --marking COMMAND...  runs COMMAND under a filter that answers EDOM to the probe's raw calls
//! ```

#![allow(unsafe_code, reason = "the calls under test have no safe wrappers")]

mod actions;
mod burst;
mod marking;
mod system_calls;

use std::{env, process};

use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.as_slice() {
        [flag, count] if flag == "--burst" => burst::run(count.parse().expect("a count")),
        [flag, program, rest @ ..] if flag == "--marking" => marking::exec(program, rest),
        actions => actions.iter().for_each(|action| attempt(action)),
    }
}

/// Each action gets a process of its own, because it may change that process or end it.
fn attempt(action: &str) {
    // SAFETY: this program has one thread.
    match unsafe { fork() }.expect("fork") {
        ForkResult::Child => {
            let (verb, operand) = action.split_once(' ').unwrap_or((action, ""));
            match actions::perform(verb, operand) {
                Ok(()) => println!("allowed"),
                Err(errno) => println!("{errno:?}"),
            }
            process::exit(0);
        }
        ForkResult::Parent { child } => match waitpid(child, None).expect("wait for a child") {
            WaitStatus::Exited(_, 0) => {}
            WaitStatus::Signaled(_, signal, _) => println!("{signal}"),
            status => panic!("{action:?} ended with {status:?}"),
        },
    }
}

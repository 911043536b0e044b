//! Recognises a write to a process's stdin that a client has sent before.

use std::collections::VecDeque;

/// How many clients' serial numbers are remembered.
const MAX_WRITERS: usize = 64;

/// Each writer's highest serial number, the latest writer first.
#[derive(Default)]
pub struct StdinDeduplicator(VecDeque<(String, u64)>);

impl StdinDeduplicator {
    /// Also remembers the write.
    pub fn is_retry(&mut self, (writer, serial): &(String, u64)) -> bool {
        let known = self.0.iter().position(|(known, _)| known == writer);
        let last = known.and_then(|at| self.0.remove(at)).map_or(0, |(_, last)| last);
        self.0.truncate(MAX_WRITERS - 1);
        self.0.push_front((writer.clone(), last.max(*serial)));
        *serial <= last
    }
}

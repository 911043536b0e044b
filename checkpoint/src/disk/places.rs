//! The directories of a tree as numbers, so that depth costs neither stack nor long strings.

use std::ffi::{CStr, CString};

/// Directory 0 is the top, and every other has a higher number than its parent.
pub struct Places(Vec<(usize, CString)>);

impl Places {
    pub fn new() -> Self {
        Self(vec![(0, CString::default())])
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn add(&mut self, parent: usize, name: &CStr) -> usize {
        self.0.push((parent, name.into()));
        self.0.len() - 1
    }

    pub fn parent(&self, place: usize) -> usize {
        self.0[place].0
    }

    /// The path from the top, which is empty for the top itself.
    pub fn path(&self, mut place: usize) -> Vec<u8> {
        let mut names = Vec::new();
        while place != 0 {
            let (parent, name) = &self.0[place];
            names.push(name.as_bytes());
            place = *parent;
        }
        names.reverse();
        names.join(&b'/')
    }

    pub fn entry_path(&self, place: usize, name: &CStr) -> Vec<u8> {
        join(&self.path(place), name.to_bytes())
    }
}

pub fn join(parent: &[u8], name: &[u8]) -> Vec<u8> {
    if parent.is_empty() { name.to_vec() } else { [parent, name].join(&b'/') }
}

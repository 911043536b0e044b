//! Whether a tree lies wholly on one file system whose writes all pass through this kernel.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::disk::{Top, descriptor_path};

/// The magic numbers of ext4, XFS, Btrfs, tmpfs and overlayfs.
const LOCAL: [u32; 5] = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630];

/// The mount table, as it was when a tree was found fit.
pub struct Mounts(File);

impl Mounts {
    /// `None` if the file system is of another kind, or something is mounted inside the tree.
    pub fn if_fit(top: &Top) -> Option<Self> {
        if !LOCAL.contains(&(rustix::fs::fstatfs(top).ok()?.f_type as u32)) {
            return None;
        }
        let (mut file, mut table) = (File::open("/proc/self/mountinfo").ok()?, Vec::new());
        file.read_to_end(&mut table).ok()?;
        let inside = fs::read_link(descriptor_path(top)).ok()?.join("");
        let inside = escaped(inside.as_os_str().as_bytes());
        let lines = table.split(|byte| *byte == b'\n');
        let mut points = lines.filter_map(|line| line.split(|byte| *byte == b' ').nth(4));
        (!points.any(|point| point.starts_with(&inside))).then_some(Self(file))
    }

    /// Whether anything was mounted or unmounted since the last call. That raises no event.
    pub fn have_changed(&self) -> bool {
        poll(&mut [PollFd::new(&self.0, PollFlags::PRI)], Some(&Timespec::default())) != Ok(0)
    }
}

/// A path as the mount table spells it.
fn escaped(path: &[u8]) -> Vec<u8> {
    let spell = |byte: &u8| match byte {
        b' ' | b'\t' | b'\n' | b'\\' => format!("\\{byte:03o}").into_bytes(),
        _ => vec![*byte],
    };
    path.iter().flat_map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_tree_with_no_mount_inside_is_fit() {
        let fit = |path: &std::path::Path| Mounts::if_fit(&Top::open(path).unwrap());
        assert!(!fit(tempfile::tempdir().unwrap().path()).unwrap().have_changed());
        assert!(fit("/".as_ref()).is_none());
        assert!(fit("/proc/self/fdinfo".as_ref()).is_none());
        assert_eq!(escaped(b"/a b\\"), br"/a\040b\134");
    }
}

//! The last step of a restore: the modes and times of directories.

use std::os::fd::AsFd;

use rustix::fs::{Mode, Timespec, Timestamps, UTIME_OMIT};

use super::plan::Plan;
use crate::Result;
use crate::disk::{Top, xattrs};
use crate::format::directory::{Attributes, Time};

pub fn times(modified: Time) -> Timestamps {
    Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec {
            tv_sec: modified.seconds,
            tv_nsec: modified.nanoseconds.into(),
        },
    }
}

pub fn set_attributes(file: impl AsFd, attributes: &Attributes) -> rustix::io::Result<()> {
    xattrs::write(&file, &attributes.xattrs)?;
    rustix::fs::fchmod(&file, Mode::from_raw_mode(attributes.mode))?;
    rustix::fs::futimens(&file, &times(attributes.modified))
}

/// Runs after the swap, which changes times and cannot move a read-only directory. Children go
/// first, since a parent's mode may shut them off.
pub fn set_directory_attributes(top: &Top, plan: &Plan) -> Result<()> {
    for (place, planned) in plan.directories.iter().enumerate().rev() {
        let path = plan.places.path(place);
        match set_directory(top, &path, &planned.directory.attributes) {
            // A volume's top often belongs to another user, who alone may set its mode and time.
            Err(rustix::io::Errno::PERM) if place == 0 => {}
            other => other.map_err(|error| top.error("set the mode and time of", &path, error))?,
        }
    }
    Ok(())
}

fn set_directory(top: &Top, path: &[u8], attributes: &Attributes) -> rustix::io::Result<()> {
    let directory = top.read(path)?;
    // A directory that stayed in place has attributes of its own.
    xattrs::clear(&directory)?;
    set_attributes(&directory, attributes)
}

//! Gives up every capability, and every way to regain one.

use rustix::io::Errno;
use rustix::thread::{self, CapabilitySet, CapabilitySets};

pub(super) fn forbid_gaining() -> Result<(), Errno> {
    // This alone stops root regaining capabilities at exec where the bounding set cannot be emptied.
    thread::set_no_new_privs(true)?;
    if thread::capabilities(None)?.effective.contains(CapabilitySet::SETPCAP) {
        for bit in 0..u64::BITS {
            let capability = CapabilitySet::from_bits_retain(1 << bit);
            match thread::remove_capability_from_bounding_set(capability) {
                // Past the last capability that this kernel has.
                Err(Errno::INVAL) => break,
                result => result?,
            }
        }
    }
    Ok(())
}

pub(super) fn drop_all() -> Result<(), Errno> {
    // The ambient set cannot outlast the permitted one.
    let none = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )
}

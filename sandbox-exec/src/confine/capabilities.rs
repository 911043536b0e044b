//! Gives up every capability, and every way to regain one.

use caps::errors::CapsError;
use caps::{CapSet, Capability};

pub(super) fn forbid_gaining() -> Result<(), Box<dyn std::error::Error>> {
    // This alone stops `exec` from granting a capability, even to root. That matters where the
    // bounding set cannot be emptied, and for a capability that is too new for `caps` to know.
    nix::sys::prctl::set_no_new_privs()?;
    if caps::has_cap(None, CapSet::Effective, Capability::CAP_SETPCAP)? {
        caps::clear(None, CapSet::Bounding)?;
    }
    Ok(())
}

pub(super) fn drop_all() -> Result<(), CapsError> {
    caps::clear(None, CapSet::Inheritable)?;
    // The effective and ambient sets are subsets of the permitted set, so this empties them too.
    caps::clear(None, CapSet::Permitted)
}

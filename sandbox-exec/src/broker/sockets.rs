//! The sockets that the broker has made for a sandbox.
//!
//! It must let go of its copy once a socket is in use, or the sandbox's `close` would not end it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::fchown;

use nix::sys::socket::{setsockopt, sockopt::BindToDevice};
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with, sockopt};

use super::listeners;

/// A socket that is closed without being used stays until this many newer ones wait too.
const MAX_UNUSED: usize = 2048;
/// At this many, the record of bound sockets is cut down to those that listen.
const MAX_BOUND: usize = 65_536;

/// Makes a TCP socket that can use only the loopback device.
pub(crate) fn loopback_socket(family: AddressFamily, flags: SocketFlags) -> Result<OwnedFd, Errno> {
    let socket = socket_with(family, SocketType::STREAM, flags | SocketFlags::CLOEXEC, None)?;
    setsockopt(&socket, BindToDevice, &"lo".into())
        .map_err(|errno| Errno::from_raw_os_error(errno as i32))?;
    Ok(socket)
}

pub(super) struct Sockets {
    /// The copies of those that are neither bound nor connected, by their inodes.
    unused: BTreeMap<u64, OwnedFd>,
    /// The inodes of those that may be listening.
    bound: BTreeSet<u64>,
    /// Watches the copies. A socket reports a hang-up for as long as it is unused.
    epoll: OwnedFd,
    owner: Option<(u32, u32)>,
}

impl Sockets {
    pub(super) fn new(owner: Option<(u32, u32)>) -> io::Result<Self> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        Ok(Self { unused: BTreeMap::new(), bound: BTreeSet::new(), epoll, owner })
    }

    pub(super) fn make(
        &mut self,
        family: AddressFamily,
        is_nonblocking: bool,
    ) -> Result<BorrowedFd<'_>, Errno> {
        if self.unused.len() >= MAX_UNUSED
            && let Some(&oldest) = self.unused.keys().next()
        {
            self.release(oldest);
        }
        let socket = loopback_socket(
            family,
            if is_nonblocking { SocketFlags::NONBLOCK } else { SocketFlags::empty() },
        )?;
        if let Some((user, group)) = self.owner {
            // Only a firewall's rules look at a socket's owner.
            fchown(&socket, Some(user), Some(group)).ok();
        }
        let inode = rustix::fs::fstat(&socket)?.st_ino;
        epoll::add(
            &self.epoll,
            &socket,
            EventData::new_u64(inode),
            EventFlags::IN | EventFlags::OUT | EventFlags::ET,
        )?;
        let socket: &OwnedFd = self.unused.entry(inode).or_insert(socket);
        Ok(socket.as_fd())
    }

    pub(super) fn get(&self, inode: u64) -> Option<BorrowedFd<'_>> {
        self.unused.get(&inode).map(AsFd::as_fd)
    }

    /// Whether a listener with this inode is the sandbox's. `listen` binds a socket that is not yet bound.
    pub(super) fn is_own(&self, inode: u64) -> bool {
        self.bound.contains(&inode) || self.unused.contains_key(&inode)
    }

    pub(super) fn release_bound(&mut self, inode: u64) {
        if self.bound.len() >= MAX_BOUND {
            self.bound = listeners::all()
                .into_iter()
                .map(|listener| listener.inode)
                .filter(|inode| self.bound.contains(inode))
                .collect();
        }
        self.bound.insert(inode);
        self.release(inode);
    }

    /// Lets go of those that have become connected, or have been connected to.
    pub(super) fn release_those_in_use(&mut self) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); 64];
        let (events, _) = epoll::wait(&self.epoll, &mut space, Some(&Timespec::default()))?;
        for epoll::Event { flags, data, .. } in events.iter().copied() {
            let Some(socket) = self.get(data.u64()).filter(|_| !flags.contains(EventFlags::HUP))
            else {
                continue;
            };
            if sockopt::socket_acceptconn(socket) == Ok(true) {
                self.release_bound(data.u64());
            } else {
                self.release(data.u64());
            }
        }
        Ok(())
    }

    fn release(&mut self, inode: u64) {
        if let Some(socket) = self.unused.remove(&inode) {
            // Closing the copy would not do this, because the sandbox still has the socket.
            epoll::delete(&self.epoll, socket).ok();
        }
    }
}

/// It is readable when [`Sockets::release_those_in_use`] has work.
impl AsFd for Sockets {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

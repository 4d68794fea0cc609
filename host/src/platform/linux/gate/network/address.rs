//! A socket address as system calls pass it.

#![allow(unsafe_code)]

use crate::platform::linux::tracee::{Tracee, checked};
use rustix::fd::{AsRawFd, OwnedFd};
use rustix::io::{Errno, Result};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::sync::Arc;
use zerocopy::network_endian::U16 as Port;
use zerocopy::{FromBytes as _, IntoBytes as _};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

const MOST_BYTES: u32 = size_of::<libc::sockaddr_storage>() as u32;
const FAMILY_BYTES: usize = size_of::<libc::sa_family_t>();

/// `sockaddr_in`.
#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct V4 {
    family: u16,
    port: Port,
    address: [u8; 4],
    padding: [u8; 8],
}

/// `sockaddr_in6`.
#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct V6 {
    family: u16,
    port: Port,
    flow: u32,
    address: [u8; 16],
    scope: u32,
}

#[derive(Clone, Default)]
pub struct Address {
    pub bytes: Vec<u8>,
    /// The handle that the address leads through, which must stay open while it is used.
    _handle: Option<Arc<OwnedFd>>,
}

impl Address {
    /// Empty for a null pointer.
    pub fn read(tracee: &Tracee, pointer: u64, length: u32) -> Result<Self> {
        if length > MOST_BYTES {
            return Err(Errno::INVAL);
        }
        let bytes =
            if pointer == 0 { Vec::new() } else { tracee.bytes(pointer, length as usize)? };
        Ok(Self { bytes, _handle: None })
    }

    pub fn of(address: SocketAddr) -> Self {
        let port = address.port().into();
        let bytes = match address {
            SocketAddr::V4(address) => {
                let (family, address) = (libc::AF_INET as u16, address.ip().octets());
                V4 { family, port, address, padding: [0; 8] }.as_bytes().to_vec()
            }
            SocketAddr::V6(address) => {
                let (family, scope) = (libc::AF_INET6 as u16, address.scope_id());
                let address = address.ip().octets();
                V6 { family, port, flow: 0, address, scope }.as_bytes().to_vec()
            }
        };
        Self { bytes, _handle: None }
    }

    /// That of the Unix socket which a handle stands for.
    pub fn through(handle: OwnedFd) -> Self {
        let path = crate::platform::through(&handle);
        let bytes = [&(libc::AF_UNIX as u16).to_ne_bytes(), path.as_bytes()].concat();
        Self { bytes, _handle: Some(Arc::new(handle)) }
    }

    pub fn family(&self) -> Option<i32> {
        self.bytes.first_chunk().map(|family| u16::from_ne_bytes(*family).into())
    }

    /// A Unix socket's. None for an abstract name.
    pub fn path(&self) -> Option<&[u8]> {
        let name =
            self.bytes.get(FAMILY_BYTES..).filter(|_| self.family() == Some(libc::AF_UNIX))?;
        name.split(|byte| *byte == 0).next().filter(|path| !path.is_empty())
    }

    /// Where a packet to this address would go. The kernel takes an address of zeros for this machine.
    pub fn destination(&self) -> Result<SocketAddr> {
        let mut destination = match self.family().ok_or(Errno::INVAL)? {
            libc::AF_INET => {
                let (given, _) = V4::read_from_prefix(&self.bytes).map_err(|_| Errno::INVAL)?;
                SocketAddr::from((given.address, given.port.get()))
            }
            libc::AF_INET6 => {
                // Old programs leave out the scope.
                let bytes = [&self.bytes[..], &[0; 4]].concat();
                let (given, _) = V6::read_from_prefix(&bytes).map_err(|_| Errno::INVAL)?;
                SocketAddrV6::new(given.address.into(), given.port.get(), 0, given.scope).into()
            }
            _ => return Err(Errno::AFNOSUPPORT),
        };
        if destination.ip().to_canonical().is_unspecified() {
            destination.set_ip(match destination.ip() {
                IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
                IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
                IpAddr::V6(_) => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
            });
        }
        Ok(destination)
    }

    pub fn connect(&self, socket: &OwnedFd) -> Result<()> {
        let (pointer, length) = (self.bytes.as_ptr().cast(), self.bytes.len() as u32);
        // SAFETY: the kernel copies `length` bytes from the address and checks them itself.
        checked(unsafe { libc::connect(socket.as_raw_fd(), pointer, length) }).map(drop)
    }

    pub fn bind(&self, socket: &OwnedFd) -> Result<()> {
        let (pointer, length) = (self.bytes.as_ptr().cast(), self.bytes.len() as u32);
        // SAFETY: as for `connect`.
        checked(unsafe { libc::bind(socket.as_raw_fd(), pointer, length) }).map(drop)
    }

    /// What follows the NUL that marks an abstract Unix address.
    pub fn abstract_name(&self) -> Option<&[u8]> {
        self.bytes.get(FAMILY_BYTES..)?.strip_prefix(&[0])
    }
}

//! The arguments of `sendmsg` and `recvmsg`, in a command's memory.

use crate::platform::linux::tracee::Tracee;
use rustix::fd::{AsRawFd, OwnedFd};
use rustix::io::{Errno, Result};
use zerocopy::{FromBytes as _, IntoBytes as _};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

/// Room for several times the 253 descriptors that one message can pass.
const MOST_CONTROL_BYTES: u64 = 4 << 10;

/// `msghdr`.
#[derive(Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Header {
    pub address: u64,
    pub address_length: u32,
    padding: u32,
    buffers: u64,
    buffer_count: u64,
    control: u64,
    pub control_length: u64,
    pub flags: u32,
    end_padding: u32,
}

/// `iovec`.
#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
pub struct Buffer {
    pub start: u64,
    pub length: u64,
}

/// `cmsghdr`.
#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct ControlHeader {
    length: u64,
    level: i32,
    kind: i32,
}

/// The control messages as the helper sends them.
#[derive(Default)]
pub struct Control {
    pub bytes: Vec<u8>,
    /// The helper's copies of the descriptors that they pass.
    descriptors: Vec<OwnedFd>,
}

impl Header {
    pub fn buffers(&self, tracee: &Tracee) -> Result<Vec<Buffer>> {
        if self.buffer_count > libc::UIO_MAXIOV as u64 {
            return Err(Errno::MSGSIZE);
        }
        let bytes = tracee.bytes(self.buffers, self.buffer_count as usize * size_of::<Buffer>())?;
        let entries = bytes.chunks_exact(size_of::<Buffer>());
        Ok(entries.filter_map(|entry| Buffer::read_from_bytes(entry).ok()).collect())
    }

    /// Each message is written anew. If the kernel could read the command's bytes in another way than
    /// this does, a number in them would pass one of the helper's own descriptors.
    pub fn control(&self, tracee: &Tracee) -> Result<Control> {
        if self.control_length > MOST_CONTROL_BYTES {
            return Err(Errno::NOBUFS);
        }
        let given = tracee.bytes(self.control, self.control_length as usize)?;
        let (mut rest, mut control) = (&given[..], Control::default());
        while let Ok((header, _)) = ControlHeader::read_from_prefix(rest) {
            let length = header.length as usize;
            let data = rest.get(size_of::<ControlHeader>()..length).ok_or(Errno::INVAL)?;
            match (header.level, header.kind) {
                (libc::SOL_SOCKET, libc::SCM_RIGHTS) => {
                    let numbers = control.take_descriptors(tracee, data)?;
                    control.push(&header, &numbers);
                }
                // The kernel would refuse the command's id from the helper.
                (libc::SOL_SOCKET, libc::SCM_CREDENTIALS) => {}
                // A routing header would send the packet somewhere else first.
                (libc::IPPROTO_IPV6, libc::IPV6_RTHDR | libc::IPV6_2292RTHDR) => {
                    return Err(Errno::ACCESS);
                }
                _ => control.push(&header, data),
            }
            rest = rest.get(aligned(length)..).unwrap_or_default();
        }
        Ok(control)
    }
}

fn aligned(length: usize) -> usize {
    length.next_multiple_of(size_of::<u64>())
}

impl Control {
    /// Returns their numbers in the helper.
    fn take_descriptors(&mut self, tracee: &Tracee, numbers: &[u8]) -> Result<Vec<u8>> {
        let mut own_numbers = Vec::new();
        for number in numbers.as_chunks().0 {
            let copy = tracee.duplicate(i32::from_ne_bytes(*number))?;
            own_numbers.extend(copy.as_raw_fd().to_ne_bytes());
            self.descriptors.push(copy);
        }
        Ok(own_numbers)
    }

    fn push(&mut self, like: &ControlHeader, data: &[u8]) {
        let length = (size_of::<ControlHeader>() + data.len()) as u64;
        self.bytes.extend([ControlHeader { length, ..*like }.as_bytes(), data].concat());
        self.bytes.resize(aligned(self.bytes.len()), 0);
    }
}

/// Up to `limit` bytes of the buffers' contents, after the first `skip`.
pub fn gather(
    tracee: &Tracee,
    buffers: &[Buffer],
    mut skip: usize,
    limit: usize,
) -> Result<Vec<u8>> {
    let mut data = Vec::new();
    for buffer in buffers {
        let skipped = skip.min(buffer.length as usize);
        let length = (buffer.length as usize - skipped).min(limit - data.len());
        if length > 0 {
            data.extend(tracee.bytes(buffer.start.wrapping_add(skipped as u64), length)?);
        }
        skip -= skipped;
    }
    Ok(data)
}

/// Returns how many of the bytes had room.
pub fn scatter(tracee: &Tracee, buffers: &[Buffer], data: &[u8]) -> Result<usize> {
    let mut rest = data;
    for buffer in buffers {
        let (part, after) = rest.split_at((buffer.length as usize).min(rest.len()));
        tracee.write(buffer.start, part)?;
        rest = after;
    }
    Ok(data.len() - rest.len())
}

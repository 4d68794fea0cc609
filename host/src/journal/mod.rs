//! Keeping what a change is about to destroy. The server and its helpers share this code.
//!
//! A `Recorder` appends to a journal of its own before each change, and takes no lock for that.
//! Later, off any call's path, `Store::settle` turns journals into numbered steps and a store in
//! which equal contents lie once.

mod disk;
mod entry;
mod frame;
pub mod git;
mod log;
mod recorder;
mod recording;
mod step;
mod store;

pub use disk::Disk;
pub use entry::{Entry, FileState, Hash, Kind, Stamp, copy_and_hash, now};
pub use frame::{decode, encode};
pub use recorder::{Act, Carried, HIDDEN_PREFIX, Recorder, Writers};
pub use recording::{Recorders, Recording};
pub use step::{Change, Contents, Step, compose};
pub use store::{Depth, StepFile, Store};

//! What serving a CUDA process needs of it. A running process and a capture of one can both give that.

use std::fs::File;
use std::os::fd::AsRawFd;

use serde::{Deserialize, Serialize};
use warpsim_device_memory::DeviceMemory;

use crate::protocol::{Errand, Message};

/// Where another process of this user can open one of ours.
pub(crate) fn path_of(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

/// Rows of the program's ordinary memory, which fit in the staging area.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Rows {
    pub(crate) address: u64,
    pub(crate) pitch: u64,
    pub(crate) width: u64,
    pub(crate) count: u64,
}

impl Rows {
    pub(crate) fn one(address: u64, bytes: usize) -> Self {
        Self { address, pitch: 0, width: bytes as u64, count: 1 }
    }

    pub(crate) fn bytes(self) -> usize {
        self.width.saturating_mul(self.count) as usize
    }

    pub(crate) fn words(self) -> [u64; 4] {
        [self.address, self.pitch, self.width, self.count]
    }
}

/// A link carries one thread's call at a time. That thread waits for its reply, and so can run errands.
pub(crate) trait Program {
    /// `None` if it is a capture.
    fn pid(&self) -> Option<i32>;

    fn reply(&mut self, link: usize, reply: &Message, memory: &DeviceMemory);

    /// Returns whether it worked. A capture keeps nothing of it.
    fn errand(&mut self, link: usize, errand: Errand, words: &[u64], payload: &[u8]) -> bool;

    fn staging(&mut self, link: usize) -> &mut [u8];

    /// Where the program finds the staging area.
    fn staging_path(&self, link: usize) -> String;

    /// Brings the source of a copy into the staging area. Returns whether it could.
    fn read(&mut self, link: usize, rows: Rows) -> bool;

    /// Takes the staging area to the target of a copy.
    fn write(&mut self, link: usize, rows: Rows);

    /// The GPU is about to run, and so to see what the program has put in mapped memory.
    fn before_run(&mut self, memory: &DeviceMemory);

    fn after_run(&mut self, memory: &DeviceMemory);
}

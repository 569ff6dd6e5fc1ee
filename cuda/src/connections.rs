//! The connections to a running CUDA process.

use std::io::{self, BufReader};
use std::os::unix::net::UnixStream;

use warpsim_device_memory::{DeviceMemory, SharedPages};

use crate::program::{Program, Rows, path_of};
use crate::protocol::{Errand, Message, STAGING_BYTES};
use crate::recording::Recorder;

struct Link {
    socket: BufReader<UnixStream>,
    staging: SharedPages,
}

pub(crate) struct Connections<'a> {
    pub(crate) pid: i32,
    links: Vec<Link>,
    /// Why a link has broken. As a rule, the process has ended.
    pub(crate) lost: Option<io::Error>,
    pub(crate) recorder: Option<&'a mut Recorder>,
}

impl<'a> Connections<'a> {
    pub(crate) fn new(pid: i32, recorder: Option<&'a mut Recorder>) -> Self {
        Self { pid, links: Vec::new(), lost: None, recorder }
    }

    pub(crate) fn add_link(&mut self, socket: UnixStream) -> io::Result<()> {
        self.links.push(Link { socket: BufReader::new(socket), staging: SharedPages::new(STAGING_BYTES)? });
        Ok(())
    }

    pub(crate) fn sockets(&self) -> impl Iterator<Item = &UnixStream> {
        self.links.iter().map(|link| link.socket.get_ref())
    }

    pub(crate) fn receive_call(&mut self, link: usize) -> Option<Message> {
        self.receive(link).inspect(|request| self.record(|recorder| recorder.call(link, request)))
    }

    pub(crate) fn record(&mut self, action: impl FnOnce(&mut Recorder)) {
        self.recorder.as_deref_mut().map(action);
    }

    fn on_socket<T>(
        &mut self,
        link: usize,
        action: impl FnOnce(&mut BufReader<UnixStream>) -> io::Result<T>,
    ) -> Option<T> {
        if self.lost.is_some() {
            return None;
        }
        action(&mut self.links[link].socket).map_err(|error| self.lost = Some(error)).ok()
    }

    fn receive(&mut self, link: usize) -> Option<Message> {
        self.on_socket(link, Message::read_from)
    }

    fn send(&mut self, link: usize, message: &Message) {
        self.on_socket(link, |socket| message.write_to(socket.get_mut()));
    }
}

impl Program for Connections<'_> {
    fn pid(&self) -> Option<i32> {
        Some(self.pid)
    }

    fn reply(&mut self, link: usize, reply: &Message, memory: &DeviceMemory) {
        self.record(|recorder| recorder.reply(link, reply, memory));
        self.send(link, reply);
    }

    fn errand(&mut self, link: usize, errand: Errand, words: &[u64], payload: &[u8]) -> bool {
        self.send(link, &Message { is_errand: true, ..Message::new(errand as u32, words, payload) });
        self.receive(link).is_some_and(|answer| answer.code == 0)
    }

    fn staging(&mut self, link: usize) -> &mut [u8] {
        &mut self.links[link].staging.bytes
    }

    fn staging_path(&self, link: usize) -> String {
        path_of(&self.links[link].staging.file)
    }

    fn read(&mut self, link: usize, rows: Rows) {
        self.errand(link, Errand::Read, &rows.words(), &[]);
        if let Some(recorder) = &mut self.recorder {
            recorder.read(rows, &self.links[link].staging.bytes[..rows.bytes()]);
        }
    }

    fn write(&mut self, link: usize, rows: Rows) {
        if let Some(recorder) = &mut self.recorder {
            recorder.witness.note_write(link, &self.links[link].staging.bytes[..rows.bytes()]);
        }
        self.errand(link, Errand::Write, &rows.words(), &[]);
    }

    fn before_run(&mut self, memory: &DeviceMemory) {
        self.record(|recorder| recorder.before_run(memory));
    }

    fn after_run(&mut self, memory: &DeviceMemory) {
        self.record(|recorder| recorder.after_run(memory));
    }
}

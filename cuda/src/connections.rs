//! The connections to a running CUDA process.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use warpsim_device_memory::{DeviceMemory, SharedPages};

use crate::door::TICK;
use crate::family;
use crate::program::{Program, Rows, path_of};
use crate::protocol::{Errand, Message, STAGING_BYTES};
use crate::recording::Recorder;

/// Waits for its process only while that is alive and the run goes on. A forked child may keep the other end open.
struct Socket {
    stream: UnixStream,
    pid: i32,
    stop: Arc<AtomicBool>,
}

impl Socket {
    fn patiently(&mut self, mut action: impl FnMut(&mut UnixStream) -> io::Result<usize>) -> io::Result<usize> {
        loop {
            match action(&mut self.stream) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                result => return result,
            }
            if self.stop.load(Ordering::Relaxed) || !family::is_alive(self.pid) {
                return Err(ErrorKind::BrokenPipe.into());
            }
        }
    }
}

impl Read for Socket {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.patiently(|stream| stream.read(bytes))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.patiently(|stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Link {
    socket: BufReader<Socket>,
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

    pub(crate) fn add_link(&mut self, stream: UnixStream, stop: Arc<AtomicBool>) -> io::Result<()> {
        stream.set_read_timeout(Some(TICK)).and(stream.set_write_timeout(Some(TICK)))?;
        let socket = BufReader::new(Socket { stream, pid: self.pid, stop });
        self.links.push(Link { socket, staging: SharedPages::new(STAGING_BYTES)? });
        Ok(())
    }

    pub(crate) fn sockets(&self) -> impl Iterator<Item = &UnixStream> {
        self.links.iter().map(|link| &link.socket.get_ref().stream)
    }

    /// Nothing is sent or received after this. Returns why a link has broken, unless the process had just ended.
    pub(crate) fn hang_up(&mut self) -> Option<io::Error> {
        // A process that is still there learns of it now, and not once its kernels have run.
        self.sockets().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        let endings = [ErrorKind::UnexpectedEof, ErrorKind::BrokenPipe, ErrorKind::ConnectionReset];
        self.lost.replace(ErrorKind::BrokenPipe.into()).filter(|error| !endings.contains(&error.kind()))
    }

    pub(crate) fn receive_call(&mut self, link: usize) -> Option<Message> {
        self.receive(link).inspect(|request| self.record(|recorder| recorder.call(link, request)))
    }

    pub(crate) fn record(&mut self, action: impl FnOnce(&mut Recorder)) {
        self.recorder.as_deref_mut().map(action);
    }

    fn on_socket<T>(&mut self, link: usize, action: impl FnOnce(&mut BufReader<Socket>) -> io::Result<T>) -> Option<T> {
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

    fn read(&mut self, link: usize, rows: Rows) -> bool {
        let has_come = self.errand(link, Errand::Read, &rows.words(), &[]);
        if let Some(recorder) = self.recorder.as_mut().filter(|_| has_come) {
            recorder.read(rows, &self.links[link].staging.bytes[..rows.bytes()]);
        }
        has_come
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

//! Starts the program with the shim in it, and serves it until it ends.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use warpsim_exec::VectorLevel;
use warpsim_sim_top::Gpu;

use crate::connections::Connections;
use crate::context::Context;
use crate::libraries;
use crate::program::path_of;
use crate::protocol::SOCKET_VARIABLE;
use crate::recording::{Event, Recorder};
use crate::shims::SHIMS;

/// While nothing happens, the program is looked at this often.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// How long a program that is asked to end has for tidying up.
const GRACE: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// Hears what the user should know, as it happens.
pub trait Reporter {
    fn warning(&mut self, message: &str);

    /// The simulation has failed.
    fn error(&mut self, message: &str);

    /// The program is about to run again, and may write to the terminal.
    fn resuming(&mut self) {}
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProcessError {
    #[error("cannot run {0}: {1}")]
    Start(String, io::Error),
    /// It has the runtime linked in statically, or needs a closed library.
    #[error("{0}")]
    Unsupported(String),
    #[error("cannot serve the program: {0}")]
    Io(#[from] io::Error),
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Finished {
    pub status: ExitStatus,
    /// If so, the reporter has heard why.
    pub simulation_failed: bool,
    /// Whether any process of the program called the CUDA runtime or driver.
    pub used_cuda: bool,
}

/// Runs `program`, which keeps this process's standard streams. If it is a script, the CUDA programs that it starts
/// are served one after another. Once the GPU's stop flag is set, the program is ended.
pub fn run_program(
    gpu: &mut Gpu,
    level: VectorLevel,
    program: &OsStr,
    arguments: &[OsString],
    reporter: &mut dyn Reporter,
    mut recorder: Option<&mut Recorder>,
) -> Result<Finished, ProcessError> {
    let name = program.to_string_lossy().into_owned();
    if let Some(why) = which::which(program).ok().and_then(|path| libraries::obstacle(&path)) {
        return Err(ProcessError::Unsupported(why));
    }
    // Neither these nor the socket are files, so nothing is left behind however this process ends.
    let shims: Vec<File> = SHIMS.into_iter().map(in_memory).collect::<io::Result<_>>()?;
    let mut preload: Vec<OsString> = shims.iter().map(|shim| path_of(shim).into()).collect();
    preload.extend(std::env::var_os("LD_PRELOAD"));
    let (listener, socket_name) = listen()?;
    let mut command = Command::new(program);
    command.args(arguments).env("LD_PRELOAD", preload.join(OsStr::new(":"))).env(SOCKET_VARIABLE, &socket_name);
    // Triton's cubins keep their PTX only along with line information, which leaves the code as it is.
    command.env("TRITON_DISABLE_LINE_INFO", "0");
    let mut child = command.spawn().map_err(|error| ProcessError::Start(name.clone(), error))?;

    let (exited, alive) = io::pipe()?;
    // This leaves the status to be collected, so that the number stays the child's for as long as it may be signalled.
    let (id, options) = (Pid::from_child(&child), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
    std::thread::spawn(move || (rustix::io::retry_on_intr(|| waitid(WaitId::Pid(id), options)), drop(alive)));
    let stop = gpu.stop_flag();
    let short_name = Path::new(program).file_name().map_or(name, |name| name.to_string_lossy().into_owned());
    let mut door = Door { listener, waiting: VecDeque::new() };
    let (mut sticky, mut used_cuda) = (None, false);
    while !stop.load(Ordering::Relaxed) {
        if let Some(&(pid, _)) = door.waiting.front() {
            let mut connections = Connections::new(pid, recorder.as_deref_mut());
            connections.record(|recorder| recorder.note(&Event::Process { name: short_name.clone() }));
            let mut context = Context::new(gpu, reporter, level, short_name.clone(), connections);
            context.sticky = sticky;
            serve(&mut context, &mut door, &stop)?;
            (sticky, used_cuda) = (context.sticky, true);
            continue;
        }
        match ready([door.listener.as_fd(), exited.as_fd()].iter(), TICK)?[..] {
            [true, _] => door.accept()?,
            [_, true] => break,
            _ => {}
        }
    }
    drop(door);
    if stop.load(Ordering::Relaxed) {
        end(&mut child, &exited)?;
    }
    Ok(Finished { status: child.wait()?, simulation_failed: sticky.is_some(), used_cuda })
}

/// Asks the child to end, and kills it if it has not after [`GRACE`].
fn end(child: &mut Child, exited: &impl AsFd) -> io::Result<()> {
    kill_process(Pid::from_child(child), Signal::TERM)?;
    ready([exited].into_iter(), GRACE).and_then(|_| child.kill())
}

fn in_memory(contents: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("libcudart", MemfdFlags::CLOEXEC)?);
    file.write_all(contents).and(Ok(file))
}

/// Listens under an abstract name that the kernel chooses.
fn listen() -> io::Result<(UnixListener, String)> {
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    rustix::net::bind(&socket, &SocketAddrUnix::new_unnamed())?;
    rustix::net::listen(&socket, 128)?;
    let listener = UnixListener::from(socket);
    let address: SocketAddr = listener.local_addr()?;
    Ok((listener, String::from_utf8_lossy(address.as_abstract_name().unwrap_or_default()).into_owned()))
}

struct Door {
    listener: UnixListener,
    /// Connections that are not being served yet, with their processes.
    waiting: VecDeque<(i32, UnixStream)>,
}

impl Door {
    /// Anyone can connect to an abstract socket, so other users are turned away here.
    fn accept(&mut self) -> io::Result<()> {
        let (socket, _) = self.listener.accept()?;
        let peer = rustix::net::sockopt::socket_peercred(&socket).ok();
        let ours = peer.filter(|peer| peer.uid == rustix::process::geteuid());
        self.waiting.extend(ours.map(|peer| (peer.pid.as_raw_nonzero().get(), socket)));
        Ok(())
    }
}

/// Which of the files can be read, or have been closed at their other end.
fn ready<'a>(files: impl Iterator<Item = &'a (impl AsFd + 'a)>, timeout: Timespec) -> io::Result<Vec<bool>> {
    let mut polled: Vec<_> = files.map(|file| PollFd::new(file, PollFlags::IN)).collect();
    rustix::io::retry_on_intr(|| poll(&mut polled, Some(&timeout)))?;
    Ok(polled.iter().map(|file| !file.revents().is_empty()).collect())
}

/// Serves one process until it ends, or `stop` is set.
fn serve<'a>(context: &mut Context<'a, Connections<'a>>, door: &mut Door, stop: &AtomicBool) -> io::Result<()> {
    while context.program.lost.is_none() && !context.server().has_given_up() && !stop.load(Ordering::Relaxed) {
        while let Some(index) = door.waiting.iter().position(|&(pid, _)| pid == context.program.pid) {
            door.waiting.remove(index).map_or(Ok(()), |(_, socket)| context.program.add_link(socket))?;
        }
        let is_busy = context.server().advance();
        let files: Vec<_> = context.program.sockets().map(AsFd::as_fd).chain([door.listener.as_fd()]).collect();
        let mut ready = ready(files.iter(), if is_busy { Timespec::default() } else { TICK })?;
        if ready.pop() == Some(true) {
            door.accept()?;
        } else if !is_busy && !ready.contains(&true) && context.server().note_silence(!door.waiting.is_empty()) {
            context.program.record(|recorder| recorder.note(&Event::GaveWay));
        }
        for link in (0..ready.len()).filter(|&link| ready[link]) {
            if let Some(request) = context.program.receive_call(link) {
                context.server().serve(link, &request);
            }
        }
        if let Some(error) = context.program.recorder.as_deref().and_then(Recorder::failure).map(io::Error::to_string) {
            context.server().fail(&format!("cannot write the capture: {error}"));
        }
    }
    let lost = context.program.lost.replace(io::ErrorKind::BrokenPipe.into());
    context.program.record(|recorder| recorder.end_process(context.gpu.memory()));
    io::stdout().write_all(&context.server().finish())?;
    let has_ended = |error: &io::Error| {
        matches!(
            error.kind(),
            io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
        )
    };
    lost.filter(|error| !has_ended(error)).map_or(Ok(()), Err)
}

//! What nvcc's start-up code calls before `main`. It is kept here until the program's first call of its own, so that a
//! process takes the GPU only once it uses CUDA, and a child that is forked before then can use CUDA too. An error
//! stops the device, so that call reports it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::connection::{is_forked_after_use, send, send_now, tell};
use crate::modules::Wrapper;
use crate::pointers::{Text, file_of};
use crate::protocol::Call;

/// The program knows an image by its number, from 1.
struct Registry {
    count: u64,
    /// The host's handles for those that it has been sent.
    handles: Vec<u64>,
    pending: Vec<Pending>,
}

enum Pending {
    Image { path_bytes: u64, payload: Vec<u8> },
    Symbol { call: Call, image: u64, host_address: u64, name: Vec<u8> },
}

impl Registry {
    fn handle(&self, image: u64) -> u64 {
        self.handles.get((image as usize).wrapping_sub(1)).copied().unwrap_or(0)
    }

    fn add(&mut self, pending: Pending) -> u64 {
        self.count += u64::from(matches!(pending, Pending::Image { .. }));
        self.pending.push(pending);
        self.count
    }
}

/// `None` in a child that cannot use CUDA, where a thread that has not been copied may have the lock.
fn registry() -> Option<MutexGuard<'static, Registry>> {
    static REGISTRY: Mutex<Registry> = Mutex::new(Registry { count: 0, handles: Vec::new(), pending: Vec::new() });
    (!is_forked_after_use()).then(|| REGISTRY.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Other threads' calls wait for this.
pub fn send_pending() {
    let Some(mut registry) = registry() else { return };
    for pending in std::mem::take(&mut registry.pending) {
        match pending {
            Pending::Image { path_bytes, payload } => {
                let reply = send_now(Call::RegisterImage, &[path_bytes], &payload);
                registry.handles.push(reply.map_or(0, |reply| reply.first()));
            }
            Pending::Symbol { call, image, host_address, name } => {
                drop(send_now(call, &[registry.handle(image), host_address], &name));
            }
        }
    }
}

/// For a call that cannot be put off.
fn handle_of(image: u64) -> u64 {
    send_pending();
    registry().map_or(0, |registry| registry.handle(image))
}

#[unsafe(no_mangle)]
pub extern "C" fn __cudaRegisterFatBinary(wrapper: &Wrapper) -> u64 {
    let path = file_of(std::ptr::from_ref(wrapper).cast());
    let (path_bytes, payload) = (path.len() as u64, [path, &wrapper.containers().unwrap_or_default()].concat());
    registry().map_or(0, |mut registry| registry.add(Pending::Image { path_bytes, payload }))
}

fn register(call: Call, image: u64, host_address: u64, name: &Text) {
    if let (Some(mut registry), Ok(name)) = (registry(), name.bytes()) {
        registry.add(Pending::Symbol { call, image, host_address, name: name.to_vec() });
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn __cudaRegisterFunction(image: u64, host_address: u64, _: u64, name: Text) {
    register(Call::RegisterKernel, image, host_address, &name);
}

#[unsafe(no_mangle)]
pub extern "C" fn __cudaRegisterVar(image: u64, host_address: u64, _: u64, name: Text) {
    register(Call::RegisterVariable, image, host_address, &name);
}

#[unsafe(no_mangle)]
pub extern "C" fn __cudaRegisterManagedVar(image: u64, pointer: &mut u64, _: u64, name: Text, _: i32, bytes: u64) {
    let words = [handle_of(image), std::ptr::from_mut(pointer).addr() as u64, bytes];
    *pointer = name.bytes().and_then(|name| send(Call::RegisterManaged, &words, name)).map_or(0, |reply| reply.first());
}

/// The program is about to touch a managed variable, so that must have its initial value.
#[unsafe(no_mangle)]
pub extern "C" fn __cudaInitModule(image: u64) -> u8 {
    tell(Call::LoadImage, &[handle_of(image)]).is_ok().into()
}

#[unsafe(no_mangle)]
pub extern "C" fn __cudaRegisterFatBinaryEnd() {}

/// The host drops a program's images when the program ends.
#[unsafe(no_mangle)]
pub extern "C" fn __cudaUnregisterFatBinary() {}

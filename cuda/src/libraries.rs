//! Recognises the programs and libraries that warpsim cannot run, so that the user is told what to do about them.

use std::fs::File;
use std::path::Path;

use object::elf::DT_NEEDED;
use object::read::ReadCache;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};

const WRAPPER_BYTES: usize = 24;

/// How their files' names start, and what they are called. Their kernels come as machine code.
const CLOSED: &[(&str, &str)] = &[
    ("libtorch_cuda", "PyTorch"),
    ("libc10_cuda", "PyTorch"),
    ("libcublas", "cuBLAS"),
    ("libnvblas", "NVBLAS"),
    ("libcudnn", "cuDNN"),
    ("libcudss", "cuDSS"),
    ("libcufft", "cuFFT"),
    ("libcurand", "cuRAND"),
    ("libcusolver", "cuSOLVER"),
    ("libcusparse", "cuSPARSE"),
    ("libcutensor", "cuTENSOR"),
    ("libnccl", "NCCL"),
    ("libnpp", "NPP"),
    ("libnvinfer", "TensorRT"),
    ("libnvjpeg", "nvJPEG"),
];

/// Why a program that uses this library cannot run, if it is a closed one.
pub(crate) fn closed(path: &str) -> Option<String> {
    let file = path.rsplit('/').next().unwrap_or(path);
    let (_, name) = CLOSED.iter().find(|(start, _)| file.starts_with(start))?;
    Some(format!(
        "the program needs {name} ({file}), whose kernels are not PTX that warpsim can run: record a trace of it on a \
         GPU, and simulate that (see docs/traces.md)"
    ))
}

type Elf<'a> = ElfFile64<'a, LittleEndian, &'a ReadCache<File>>;

/// A pipe would keep its reader waiting.
fn inspect<T>(path: &Path, look: impl FnOnce(&Elf<'_>) -> Option<T>) -> Option<T> {
    let cache = ReadCache::new(path.is_file().then(|| File::open(path).ok())??);
    look(&Elf::parse(&cache).ok()?)
}

fn registers_with_shared_runtime(file: &Elf<'_>) -> bool {
    file.dynamic_symbols().any(|symbol| symbol.is_undefined() && symbol.name() == Ok("__cudaRegisterFatBinary"))
}

pub(crate) fn has_shared_runtime(path: &Path) -> bool {
    inspect(path, |file| Some(registers_with_shared_runtime(file))).unwrap_or(false)
}

/// Why this executable or library cannot run, if that shows in its file.
pub(crate) fn obstacle(path: &Path) -> Option<String> {
    let look = |file: &Elf<'_>| {
        // nvcc's linker adds a wrapper of version 2 even to a program that uses only the driver. So a static runtime
        // after a device link shows only when it starts.
        let wrappers = file.section_by_name(".nvFatBinSegment").and_then(|section| section.data().ok());
        let has_kernels = wrappers.unwrap_or_default().chunks(WRAPPER_BYTES).any(|wrapper| wrapper.get(4) == Some(&1));
        let is_static = has_kernels && !registers_with_shared_runtime(file);
        let needed = file.elf_dynamic_table().ok().and_then(|table| {
            let names =
                table.iter().filter(|entry| entry.tag == DT_NEEDED).filter_map(|entry| table.string(entry).ok());
            names.into_iter().find_map(|name| closed(&String::from_utf8_lossy(name)))
        });
        needed.or_else(|| is_static.then(|| static_runtime(path)))
    };
    closed(&path.to_string_lossy()).or_else(|| inspect(path, look))
}

pub(crate) fn static_runtime(path: &Path) -> String {
    format!(
        "{} has the CUDA runtime linked in statically, where warpsim cannot reach it: relink it with nvcc's \
         `-cudart shared`",
        path.display()
    )
}

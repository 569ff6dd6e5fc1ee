//! What the shim and the host say to each other. The shim compiles this file too, so it uses only `std`.
//!
//! A thread that makes a call takes a connection to itself, and sends a request. Before its reply, the host may send it
//! on [`Errand`]s. The runtime and the driver API use the same calls.

use std::io::{self, Read, Write};

/// The environment variable that holds the name of the host's abstract socket.
pub const SOCKET_VARIABLE: &str = "WARPSIM_SOCKET";

/// Copies of ordinary host memory go through a shared mapping of this size, which stays in the processor's cache.
pub const STAGING_BYTES: usize = 512 << 10;

/// The rows of a pitched allocation are a multiple of this.
pub const PITCH_ALIGNMENT: u64 = 512;

/// Virtual memory is managed in multiples of this.
pub const MAPPING_GRANULARITY: u64 = 2 << 20;

/// Streams' priorities go from 0 down to this.
pub const HIGHEST_PRIORITY: i32 = -5;

/// A library says which it is by this, or else by the runtime's major version.
pub const DRIVER: u64 = 0;

/// The handles of the primary context and of the default memory pool.
pub const PRIMARY_CONTEXT: u64 = 0x1000_0000_0000;
pub const DEFAULT_POOL: u64 = PRIMARY_CONTEXT + 16;

/// Starts what `cuLinkComplete` gives, and ends in that format's version. The size of the rest follows, and then each
/// input after its own size.
pub const LINKED_MAGIC: [u8; 8] = *b"warplnk1";

/// The most that a message can carry. The largest are fat binaries.
const MAX_PAYLOAD_BYTES: u64 = 1 << 30;

macro_rules! numbered {
    ($(#[$outer:meta])* $type:ident { $($(#[$doc:meta])* $name:ident),+ $(,)? }) => {
        $(#[$outer])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $type {
            $($(#[$doc])* $name),+
        }

        impl $type {
            #[allow(dead_code, reason = "only the side that receives it decodes it")]
            pub const ALL: &[Self] = &[$(Self::$name),+];
        }
    };
}

numbered! {
    /// Each comment gives the words and the payload of the request, then those of the reply. Captures store calls by
    /// name, with their words and payloads, so neither may change.
    Call {
        /// Which library → ; the staging file's path.
        Hello,
        /// The length of a path; the path of the file that has the image, then fat binary containers → image.
        RegisterImage,
        /// Image, host address; name.
        RegisterKernel,
        /// Image, host address; name.
        RegisterVariable,
        /// Image, host address, bytes; name → address.
        RegisterManaged,
        /// ; the path of a file that asks for the driver's private functions.
        ExportTable,
        /// ; the name of a function that has no effect here.
        Ignored,
        /// ; what the program asked for.
        Unsupported,
        /// The last host function has returned → the next, as a [`HostFunction`].
        NextHostFunction,
        Initialise,
        /// Attribute → value.
        DeviceAttribute,
        /// → ; `cudaDeviceProp`.
        DeviceProperties,
        /// → free bytes, all bytes.
        MemoryInfo,
        /// Flags → context, which is pushed.
        CreateContext,
        /// Context.
        DestroyContext,
        /// Context.
        PushContext,
        /// → context.
        PopContext,
        /// Context.
        SetContext,
        /// Context, or 0 for the current one → context or 0, flags, whether active.
        DescribeContext,
        /// Context or 0, flags.
        SetContextFlags,
        /// 1 or -1, for the primary context.
        RetainPrimary,
        ResetDevice,
        /// ; PTX, a cubin, a fat binary or linked inputs → image.
        LoadModule,
        /// Image.
        UnloadModule,
        /// Image; name → kernel.
        FindKernel,
        /// Image → kernels.
        ListKernels,
        /// Kernel → image; name.
        DescribeKernel,
        /// Kernel → the offset and the size of each parameter.
        Parameters,
        /// Kernel → its attributes, as `CUfunction_attribute` numbers them.
        KernelAttributes,
        /// Kernel, attribute, value.
        SetKernelAttribute,
        /// Image; name → address, bytes.
        FindVariable,
        /// Address → [`Pointer`].
        DescribePointer,
        /// Stream.
        DestroyStream,
        /// Event.
        DestroyEvent,
        /// Mode → the thread's last mode.
        ExchangeCaptureMode,
        /// Image. From this call on, the runtime first makes the primary context current if none is.
        LoadImage,
        /// Limit → value.
        Limit,
        /// Limit, value.
        SetLimit,
        AwaitDevice,
        /// Kernel, threads, shared bytes → blocks.
        Occupancy,
        /// Host address → address, bytes.
        Variable,
        /// Bytes → address.
        Allocate,
        /// Bytes, whether managed, flags → address.
        AllocateShared,
        /// Address, whether it is to be pinned memory.
        Free,
        /// Host address, bytes, flags.
        RegisterHost,
        /// Host address.
        UnregisterHost,
        /// Host address → device address.
        MapHost,
        /// Bytes, alignment → address.
        ReserveAddresses,
        /// Address, bytes.
        FreeAddresses,
        /// Bytes, handle types, flags → pages.
        CreatePages,
        /// Pages → handle types, flags.
        DescribePages,
        /// Pages.
        ReleasePages,
        /// Address, bytes, pages.
        MapPages,
        /// Address, bytes.
        UnmapPages,
        /// Most bytes or 0 → pool.
        CreatePool,
        /// Pool.
        DestroyPool,
        /// A pool to make the device's, or 0 → the device's pool.
        DevicePool,
        /// Pool, attribute, whether to set it, value → value.
        PoolAttribute,
        /// Attribute, whether to reset it → value.
        GraphMemory,
        /// [`Shape`] → array.
        CreateArray,
        /// Array, level → array.
        ArrayLevel,
        /// Array → [`Shape`].
        DescribeArray,
        /// Array.
        DestroyArray,
        /// [`Texture`]; the program's own descriptions → texture.
        CreateTexture,
        /// Texture → ; the program's own descriptions.
        DescribeTexture,
        /// Texture.
        DestroyTexture,
        /// Stream, whether the call is a blocking one, [`Operation`]; arguments → the address of an allocation.
        Enqueue,
        /// Flags, priority → stream.
        CreateStream,
        /// Stream → flags, priority, number, context.
        DescribeStream,
        /// Stream, attribute; a new value or nothing → ; the value.
        StreamAttribute,
        /// Stream, whether only to ask.
        AwaitStream,
        /// Stream, event, whether a capture is to make a node of it.
        StreamWaitEvent,
        /// Flags → event.
        CreateEvent,
        /// Event, stream, whether a capture is to make a node of it.
        RecordEvent,
        /// Event, whether only to ask.
        AwaitEvent,
        /// Two events → the bits of an `f32` of milliseconds.
        ElapsedTime,
        /// Stream, mode, graph or 0, nodes.
        BeginCapture,
        /// Stream → graph.
        EndCapture,
        /// Stream → status, number, graph, nodes.
        DescribeCapture,
        /// Stream, whether they replace the others, nodes.
        SetCaptureDependencies,
        /// A graph to clone, or 0 → graph.
        CreateGraph,
        /// Graph.
        DestroyGraph,
        /// Graph, [`Operation`], nodes; arguments → node, the address of an allocation.
        AddNode,
        /// Graph, value, whether each launch starts with that value → condition.
        CreateCondition,
        /// Condition → the graphs of its node.
        ListBodies,
        /// Node.
        DestroyNode,
        /// Node → [`Operation`]; arguments.
        DescribeNode,
        /// Executable graph or 0, node, [`Operation`]; arguments.
        SetNode,
        /// Node, clone → node.
        FindInClone,
        /// Graph, whether to add, pairs of nodes.
        ChangeEdges,
        /// Graph or node, [`Listing`] → nodes.
        ListNodes,
        /// Graph, flags → executable graph.
        Instantiate,
        /// Executable graph → flags.
        DescribeExecutable,
        /// Executable graph.
        DestroyExecutable,
        /// Executable graph, graph → `cudaGraphExecUpdateResult`, node.
        UpdateExecutable,
        /// Executable graph, node, whether to set it, value → whether it is enabled.
        EnableNode,
        /// Executable graph, stream.
        LaunchGraph,
    }
}

numbered! {
    /// What only the program's own process can do. The answer's code is 0 if it worked.
    Errand {
        /// Address, pitch, width, rows: into the staging area, with no gaps.
        Read,
        /// The same, out of it.
        Write,
        /// Address, bytes. The staging area has the new bytes and then the old ones. Only those that differ are
        /// written, since other threads may have changed the rest.
        Patch,
        /// Address, bytes; a file's path.
        Map,
        /// Address, bytes.
        Unmap,
        /// Starts the thread that runs host functions.
        StartThread,
    }
}

numbered! {
    Listing {
        Nodes,
        Roots,
        /// As pairs.
        Edges,
        Dependencies,
        Dependents,
    }
}

/// What travels as words. Those that are missing read as 0.
pub trait Words: Sized {
    fn put(&self, words: &mut Vec<u64>);

    fn take(words: &mut &[u64]) -> Self;

    /// Its words, following `first`.
    fn after(&self, first: &[u64]) -> Vec<u64> {
        let mut words = first.to_vec();
        self.put(&mut words);
        words
    }
}

impl Words for u64 {
    fn put(&self, words: &mut Vec<u64>) {
        words.push(*self);
    }

    fn take(words: &mut &[u64]) -> Self {
        words.split_off_first().copied().unwrap_or(0)
    }
}

impl<const N: usize> Words for [u64; N] {
    fn put(&self, words: &mut Vec<u64>) {
        words.extend(self);
    }

    fn take(words: &mut &[u64]) -> Self {
        std::array::from_fn(|_| u64::take(words))
    }
}

macro_rules! records {
    ($($(#[$outer:meta])* struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)+ })+) => {
        $($(#[$outer])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name {
            $($(#[$doc])* pub $field: $type),+
        }

        impl Words for $name {
            fn put(&self, words: &mut Vec<u64>) {
                $(self.$field.put(words);)+
            }

            fn take(words: &mut &[u64]) -> Self {
                Self { $($field: Words::take(words)),+ }
            }
        })+
    };
}

records! {
    struct Launch {
        kernel: u64,
        grid: [u64; 3],
        block: [u64; 3],
        shared_bytes: u64,
        is_cooperative: u64,
        has_priority: u64,
        priority: u64,
        /// Whether the three above replace those of a node that is there already.
        sets_attributes: u64,
    }

    /// One end of a copy: an array, or else an address with the bytes of a row and the rows of a slice.
    struct Place {
        array: u64,
        address: u64,
        pitch: u64,
        rows: u64,
        origin: [u64; 3],
    }

    struct Copying {
        to: Place,
        from: Place,
        extent: [u64; 3],
        /// `cudaMemcpyKind`.
        direction: u64,
        /// With an array, the width and an array's x count texels and not bytes.
        counts_texels: u64,
        /// It runs on from one row of an array into the next.
        wraps: u64,
    }

    struct Fill {
        place: Place,
        /// The width counts elements.
        extent: [u64; 3],
        value: u64,
        element_bytes: u64,
    }

    struct HostFunction {
        function: u64,
        data: u64,
        /// A stream callback is also given its stream and a status.
        is_callback: u64,
        stream: u64,
    }

    struct Allocation {
        bytes: u64,
        /// 0 for the device's.
        pool: u64,
        /// The host sets it, in a graph's node.
        address: u64,
    }

    struct Conditional {
        condition: u64,
        /// `cudaGraphConditionalNodeType`.
        kind: u64,
        bodies: u64,
    }

    struct Pointer {
        /// `cudaMemoryType`.
        kind: u64,
        device: u64,
        host: u64,
        start: u64,
        bytes: u64,
        flags: u64,
        context: u64,
    }

    struct Format {
        channels: u64,
        bits: u64,
        /// `cudaChannelFormatKind`.
        kind: u64,
    }

    struct Shape {
        extent: [u64; 3],
        format: Format,
        flags: u64,
        /// 0 if it is not mipmapped.
        levels: u64,
    }

    /// A texture or surface object. Floats are the bits of an `f32`.
    struct Texture {
        is_surface: u64,
        /// `cudaResourceType`.
        resource: u64,
        /// An array or an address. The next three describe the latter; a buffer's width is in bytes.
        source: u64,
        format: Format,
        extent: [u64; 2],
        pitch: u64,
        address_modes: [u64; 3],
        /// Within a level, and between levels.
        filters: [u64; 2],
        /// 0 to read elements as they are, 1 as normalized floats, and 2 so if they are narrow integers.
        read_mode: u64,
        is_srgb: u64,
        normalized_coordinates: u64,
        is_seamless: u64,
        max_anisotropy: u64,
        /// Bias, lowest and highest.
        mip_levels: [u64; 3],
        border: [u64; 4],
    }
}

macro_rules! operations {
    ($($name:ident($type:ty) = $number:literal,)+) => {
        /// What a stream or a graph's node does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Operation {
            $($name($type),)+
            Empty,
        }

        impl Operation {
            /// `cudaGraphNodeType`.
            pub fn kind(&self) -> u64 {
                match self {
                    $(Self::$name(_) => $number,)+
                    Self::Empty => 5,
                }
            }
        }

        impl Words for Operation {
            fn put(&self, words: &mut Vec<u64>) {
                words.push(self.kind());
                match self {
                    $(Self::$name(fields) => fields.put(words),)+
                    Self::Empty => {}
                }
            }

            fn take(words: &mut &[u64]) -> Self {
                match u64::take(words) {
                    $($number => Self::$name(Words::take(words)),)+
                    _ => Self::Empty,
                }
            }
        }
    };
}

operations! {
    Launch(Launch) = 0,
    Copy(Copying) = 1,
    Fill(Fill) = 2,
    Host(HostFunction) = 3,
    Graph(u64) = 4,
    WaitEvent(u64) = 6,
    RecordEvent(u64) = 7,
    Allocate(Allocation) = 10,
    Free(u64) = 11,
    Conditional(Conditional) = 13,
}

/// A request, whose `code` is a [`Call`]; an errand; or a reply, whose `code` is a `cudaError_t`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    pub code: u32,
    /// In a request: who makes it, and whether stream 0 stands for that thread's own.
    pub thread: u32,
    pub is_per_thread: bool,
    pub is_errand: bool,
    /// In a reply: whether the error is one from which the device does not recover.
    pub is_sticky: bool,
    pub words: Vec<u64>,
    pub payload: Vec<u8>,
    /// In a reply: what device code has printed.
    pub output: Vec<u8>,
}

impl Message {
    pub fn new(code: u32, words: &[u64], payload: impl Into<Vec<u8>>) -> Self {
        Self { code, words: words.to_vec(), payload: payload.into(), ..Self::default() }
    }

    /// What its words start with.
    pub fn first<T: Words>(&self) -> T {
        T::take(&mut &self.words[..])
    }

    pub fn write_to(&self, stream: &mut impl Write) -> io::Result<()> {
        let flags = u64::from(self.is_per_thread) | u64::from(self.is_errand) << 1 | u64::from(self.is_sticky) << 2;
        let sizes = [8 * self.words.len(), self.payload.len(), self.output.len()].map(|bytes| bytes as u64);
        let words = [&[self.code.into(), self.thread.into(), flags], &sizes, &self.words[..]].concat();
        let words: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
        stream.write_all(&[&words[..], &self.payload, &self.output].concat())
    }

    pub fn read_from(stream: &mut impl Read) -> io::Result<Self> {
        let mut header = [[0; 8]; 6];
        stream.read_exact(header.as_flattened_mut())?;
        let [code, thread, flags, words, payload, output] = header.map(u64::from_le_bytes);
        let narrow = |word: u64| u32::try_from(word).unwrap_or(u32::MAX);
        let mut read = |length: u64| {
            if length > MAX_PAYLOAD_BYTES {
                let why = format!("a message of {length} bytes exceeds the limit of {MAX_PAYLOAD_BYTES}");
                return Err(io::Error::other(why));
            }
            // A length alone is no reason to take much memory.
            let mut bytes = Vec::with_capacity(STAGING_BYTES.min(length as usize));
            let is_whole = stream.by_ref().take(length).read_to_end(&mut bytes)? as u64 == length;
            if is_whole { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
        };
        Ok(Self {
            code: narrow(code),
            thread: narrow(thread),
            is_per_thread: flags & 1 != 0,
            is_errand: flags & 2 != 0,
            is_sticky: flags & 4 != 0,
            words: read(words)?.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect(),
            payload: read(payload)?,
            output: read(output)?,
        })
    }
}

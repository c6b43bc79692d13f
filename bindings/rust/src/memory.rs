use crate::handle::{check, count, get, get_text, handle, Error, Result, ToC};
use crate::{sys, DataType, EngineKind};
use std::any::type_name;
use std::mem::{size_of, size_of_val};

handle!(
    /// The CPU, or one CUDA device.
    Engine, fuseprim_engine, fuseprim_engine_destroy, Sync
);
handle!(
    /// Where work runs in order.
    Stream, fuseprim_stream, fuseprim_stream_destroy
);
handle!(
    /// A tensor's dims, type and strides.
    MemoryDesc, fuseprim_memory_desc, fuseprim_memory_desc_destroy, Sync
);
handle!(
    /// A tensor on an engine. Primitives write it through shared references, so it is not `Sync`.
    Memory, fuseprim_memory, fuseprim_memory_destroy
);

impl Engine {
    pub fn count(kind: EngineKind) -> Result<i32> {
        get(|out| unsafe { sys::fuseprim_engine_get_count(kind.to_c(), out) })
    }
    pub fn new(kind: EngineKind, device_index: i32) -> Result<Self> {
        Self::open(kind, device_index, 0)
    }
    pub fn cpu(max_threads: i32) -> Result<Self> {
        Self::open(EngineKind::Cpu, 0, max_threads)
    }
    pub fn description(&self) -> String {
        get_text(|out| unsafe { sys::fuseprim_engine_get_description(self.0, out) })
    }

    fn open(kind: EngineKind, device_index: i32, max_threads: i32) -> Result<Self> {
        let struct_size = size_of::<sys::fuseprim_engine_options_t>();
        let options = sys::fuseprim_engine_options_t { struct_size, device_index, max_threads };
        get(|out| unsafe { sys::fuseprim_engine_create(out, kind.to_c(), &options) }).map(Self)
    }
}

impl Stream {
    pub fn new(engine: &Engine) -> Result<Self> {
        get(|out| unsafe { sys::fuseprim_stream_create(out, engine.0) }).map(Self)
    }
    /// # Safety
    /// `native` is a `cudaStream_t` of the engine's device, which outlives the work on it.
    pub unsafe fn wrap(engine: &Engine, native: *mut std::ffi::c_void) -> Result<Self> {
        get(|out| sys::fuseprim_stream_wrap(out, engine.0, native)).map(Self)
    }
    pub fn wait(&self) -> Result<()> {
        check(unsafe { sys::fuseprim_stream_wait(self.0) })
    }
}

impl MemoryDesc {
    /// Dense and row-major.
    pub fn new(dims: &[i64], data_type: DataType) -> Result<Self> {
        Self::create(dims, data_type, std::ptr::null())
    }
    /// Strides count elements.
    pub fn strided(dims: &[i64], data_type: DataType, strides: &[i64]) -> Result<Self> {
        if dims.len() != strides.len() {
            let message = format!("memory descriptor: got {} dims and {} strides", dims.len(), strides.len());
            return Err(Error::InvalidArgument(message));
        }
        Self::create(dims, data_type, strides.as_ptr())
    }
    pub fn pitched(dims: &[i64], data_type: DataType, pitch_bytes: usize) -> Result<Self> {
        get(|out| unsafe {
            sys::fuseprim_memory_desc_create_pitched(
                out,
                count(dims),
                dims.as_ptr(),
                data_type.to_c(),
                pitch_bytes,
            )
        })
        .map(Self)
    }
    /// For weights, whose layout the primitive descriptor then chooses.
    pub fn any(dims: &[i64], data_type: DataType) -> Result<Self> {
        get(|out| unsafe {
            sys::fuseprim_memory_desc_create_any(out, count(dims), dims.as_ptr(), data_type.to_c())
        })
        .map(Self)
    }
    /// What the summary of this mask of attention is kept in.
    pub fn mask_summary(mask: &Self) -> Result<Self> {
        get(|out| unsafe { sys::fuseprim_memory_desc_create_mask_summary(out, mask.0) }).map(Self)
    }
    pub fn dims(&self) -> &[i64] {
        let mut rank = 0;
        let first = get(|out| unsafe { sys::fuseprim_memory_desc_get_dims(self.0, &mut rank, out) })
            .expect("a live handle has its dims");
        if rank == 0 {
            return &[];
        }
        unsafe { std::slice::from_raw_parts(first, rank as usize) }
    }
    /// The bytes from the lowest address to the highest.
    pub fn size(&self) -> Result<usize> {
        get(|out| unsafe { sys::fuseprim_memory_desc_get_size(self.0, out) })
    }

    fn create(dims: &[i64], data_type: DataType, strides: *const i64) -> Result<Self> {
        get(|out| unsafe {
            sys::fuseprim_memory_desc_create(out, count(dims), dims.as_ptr(), data_type.to_c(), strides)
        })
        .map(Self)
    }
}

/// What the host holds a tensor's values in. Nothing is converted.
///
/// # Safety
/// The type has no padding, and every bit pattern is one of its values.
pub unsafe trait Element: Copy {
    /// The tensors that are stored as this type. Without any, it stands for the bytes of every tensor.
    const DATA_TYPES: &'static [DataType];
}
macro_rules! elements {
    ($($number:ty: [$($stored:ident),*]),*) => {$(
        unsafe impl Element for $number {
            const DATA_TYPES: &'static [DataType] = &[$(DataType::$stored),*];
        }
    )*};
}
elements!(f64: [F64, C128], f32: [F32, C64], i64: [S64], i32: [S32], u16: [Bf16, F16], i8: [S8], u8: [],
    [f32; 2]: [C64], [f64; 2]: [C128]);

impl Memory {
    /// `values` are all the tensor's bytes from its lowest address up, padding included.
    pub fn from_slice<T: Element>(
        engine: &Engine,
        stream: &Stream,
        desc: &MemoryDesc,
        values: &[T],
    ) -> Result<Self> {
        let memory = get(|out| unsafe { sys::fuseprim_memory_create(out, engine.0, desc.0) }).map(Self)?;
        memory.write(stream, values)?;
        Ok(memory)
    }
    pub fn zeros(engine: &Engine, stream: &Stream, desc: &MemoryDesc) -> Result<Self> {
        let memory = get(|out| unsafe { sys::fuseprim_memory_create(out, engine.0, desc.0) }).map(Self)?;
        memory.write(stream, &vec![0u8; desc.size()?])?;
        Ok(memory)
    }
    /// # Safety
    /// `address` is that of element (0, ..., 0) in the engine's memory. The storage covers the descriptor, is
    /// initialized and writable, and outlives the result and all work on it. Nothing else uses it while work does.
    pub unsafe fn wrap(engine: &Engine, desc: &MemoryDesc, address: *mut std::ffi::c_void) -> Result<Self> {
        get(|out| sys::fuseprim_memory_wrap(out, engine.0, desc.0, address)).map(Self)
    }
    /// Comes after the stream's earlier work, and is over on return.
    pub fn write<T: Element>(&self, stream: &Stream, values: &[T]) -> Result<()> {
        self.check_element::<T>()?;
        check(unsafe {
            sys::fuseprim_memory_write(self.0, stream.0, values.as_ptr().cast(), size_of_val(values))
        })
    }
    /// Comes after the stream's earlier work, and is over on return.
    pub fn read<T: Element>(&self, stream: &Stream, values: &mut [T]) -> Result<()> {
        self.check_element::<T>()?;
        check(unsafe {
            sys::fuseprim_memory_read(self.0, stream.0, values.as_mut_ptr().cast(), size_of_val(values))
        })
    }

    fn check_element<T: Element>(&self) -> Result<()> {
        let desc = get(|out| unsafe { sys::fuseprim_memory_get_desc(self.0, out) })?;
        let stored = get(|out| unsafe { sys::fuseprim_memory_desc_get_data_type(desc, out) })?;
        if T::DATA_TYPES.is_empty() || T::DATA_TYPES.iter().any(|each| each.to_c() == stored) {
            return Ok(());
        }
        Err(Error::InvalidArgument(format!("memory: the tensor's values are not {}", type_name::<T>())))
    }
}

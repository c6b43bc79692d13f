//! Operations over placeholders, which the library fuses and runs with one call.

use crate::handle::{check, count, get, get_text, handle, Error, Result, ToC};
use crate::{sys, Attr, BinaryAlg, DataType, Engine, Memory, MemoryDesc, PrimitiveDesc, Stream};
use std::ffi::{c_void, CString};
use std::mem::ManuallyDrop;
use std::ptr::null;

handle!(
    /// A graph that is being built. Its tensors are placeholders: descriptors that [`PrimitiveDesc`]'s
    /// constructors take, to make its operations.
    GraphBuilder, fuseprim_graph, fuseprim_graph_destroy
);
handle!(
    /// A compiled graph. Its arguments are its inputs and then its outputs, in the order of their adding.
    Graph, fuseprim_graph, fuseprim_graph_destroy, Sync
);
handle!(
    /// A graph at one value for each of its sizes.
    GraphPlan, fuseprim_graph_plan, fuseprim_graph_plan_destroy, Sync
);

/// A number, or a symbol of a graph. Division and remainder round down. Like that of integers, its
/// arithmetic panics where it overflows or divides by 0, and also for symbols of two graphs.
#[derive(Clone, Copy, Debug)]
pub struct Size<'a> {
    value: i64,
    owner: Option<&'a GraphBuilder>,
}

/// A slice of [`Size`]s, from numbers and symbols.
#[macro_export]
macro_rules! sizes {
    ($($size:expr),* $(,)?) => { &[$($crate::Size::from($size)),*] };
}

impl From<i64> for Size<'_> {
    fn from(value: i64) -> Self {
        Self { value, owner: None }
    }
}

impl<'a> Size<'a> {
    pub fn min(self, other: impl Into<Self>) -> Self {
        self.derive(BinaryAlg::Min, other.into())
    }
    pub fn max(self, other: impl Into<Self>) -> Self {
        self.derive(BinaryAlg::Max, other.into())
    }

    fn derive(self, alg: BinaryAlg, other: Self) -> Self {
        let owner = self.owner.or(other.owner);
        let graph = owner.map_or(std::ptr::null_mut(), |owner| owner.0);
        let value = other.within(graph).and_then(|right| {
            get(|out| unsafe { sys::fuseprim_graph_derive_size(graph, alg.to_c(), self.value, right, out) })
        });
        Self { value: value.unwrap_or_else(|error| panic!("{error}")), owner }
    }
    fn within(self, graph: sys::fuseprim_graph_t) -> Result<i64> {
        if self.owner.is_some_and(|owner| owner.0 != graph) {
            return Err(Error::InvalidArgument("graph: a size is a symbol of another graph".into()));
        }
        Ok(self.value)
    }
}

macro_rules! operators {
    ($($operator:ident :: $method:ident = $alg:ident),*) => {$(
        impl<'a, Right: Into<Size<'a>>> std::ops::$operator<Right> for Size<'a> {
            type Output = Self;
            fn $method(self, right: Right) -> Self {
                self.derive(BinaryAlg::$alg, right.into())
            }
        }
        impl<'a> std::ops::$operator<Size<'a>> for i64 {
            type Output = Size<'a>;
            fn $method(self, right: Size<'a>) -> Size<'a> {
                Size::from(self).derive(BinaryAlg::$alg, right)
            }
        }
    )*};
}
operators!(Add::add = Add, Sub::sub = Sub, Mul::mul = Mul, Div::div = FloorDiv, Rem::rem = Remainder);

/// Copies a list that a C function lends through a length and a pointer.
fn get_list(call: impl FnOnce(*mut i32, *mut *const i64) -> sys::fuseprim_status_t) -> Result<Vec<i64>> {
    let mut length = 0;
    let first = get(|out| call(&mut length, out))?;
    Ok((0..length as usize).map(|index| unsafe { *first.add(index) }).collect())
}

fn or_null(strides: &Option<Vec<i64>>) -> *const i64 {
    strides.as_ref().map_or(null(), |given| given.as_ptr())
}

/// Wherever `strides` are `None`, they are dense and row-major.
impl GraphBuilder {
    /// `attr` gives the whole graph its scratchpad mode, tuning mode and pointer alignment.
    pub fn new(engine: &Engine, attr: Option<&Attr>) -> Result<Self> {
        get(|out| unsafe { sys::fuseprim_graph_create(out, engine.0, attr.to_c()) }).map(Self)
    }
    /// A size that may change between executions. The graph is checked and fused at the example.
    pub fn add_size(&self, example: i64) -> Result<Size<'_>> {
        let value = get(|out| unsafe { sys::fuseprim_graph_add_size(self.0, example, out) })?;
        Ok(Size { value, owner: Some(self) })
    }

    /// An argument of each execution, which operations may write too.
    pub fn add_input(
        &self,
        dims: &[Size],
        data_type: DataType,
        strides: Option<&[Size]>,
    ) -> Result<MemoryDesc> {
        let (dims, strides) = (self.values(dims)?, self.strides(dims.len(), strides)?);
        let (rank, data_type) = (count(&dims), data_type.to_c());
        get(|out| unsafe {
            sys::fuseprim_graph_add_input(out, self.0, rank, dims.as_ptr(), data_type, or_null(&strides))
        })
        .map(MemoryDesc)
    }
    /// The same for one whose sizes are fixed. It may be packed.
    pub fn add_input_like(&self, desc: &MemoryDesc) -> Result<MemoryDesc> {
        get(|out| unsafe { sys::fuseprim_graph_add_input_like(out, self.0, desc.0) }).map(MemoryDesc)
    }
    /// Takes the memory, so that nothing can write it while the graph reads it.
    pub fn add_constant(&self, memory: Memory) -> Result<MemoryDesc> {
        get(|out| unsafe { sys::fuseprim_graph_add_constant(out, self.0, memory.0) }).map(MemoryDesc)
    }
    /// For operations to write. The graph chooses its layout, if it needs memory at all.
    pub fn add_tensor(&self, dims: &[Size], data_type: DataType) -> Result<MemoryDesc> {
        let dims = self.values(dims)?;
        get(|out| unsafe {
            sys::fuseprim_graph_add_tensor(out, self.0, count(&dims), dims.as_ptr(), data_type.to_c())
        })
        .map(MemoryDesc)
    }
    /// An s64 of rank 0 that holds the size.
    pub fn add_size_value<'a>(&self, size: impl Into<Size<'a>>) -> Result<MemoryDesc> {
        let size = size.into().within(self.0)?;
        get(|out| unsafe { sys::fuseprim_graph_add_size_value(out, self.0, size) }).map(MemoryDesc)
    }

    /// The same elements in row-major order.
    pub fn reshape(&self, tensor: &MemoryDesc, dims: &[Size]) -> Result<MemoryDesc> {
        let dims = self.values(dims)?;
        get(|out| unsafe { sys::fuseprim_graph_reshape(out, self.0, tensor.0, count(&dims), dims.as_ptr()) })
            .map(MemoryDesc)
    }
    /// Axis `i` is the tensor's `axes[i]`.
    pub fn permute(&self, tensor: &MemoryDesc, axes: &[i32]) -> Result<MemoryDesc> {
        get(|out| unsafe { sys::fuseprim_graph_permute(out, self.0, tensor.0, count(axes), axes.as_ptr()) })
            .map(MemoryDesc)
    }
    /// The `size` indices `begin`, `begin + step`, ... of one axis.
    pub fn slice<'a>(
        &self,
        tensor: &MemoryDesc,
        axis: i32,
        begin: impl Into<Size<'a>>,
        size: impl Into<Size<'a>>,
        step: i64,
    ) -> Result<MemoryDesc> {
        let (begin, size) = (begin.into().within(self.0)?, size.into().within(self.0)?);
        get(|out| unsafe { sys::fuseprim_graph_slice(out, self.0, tensor.0, axis, begin, size, step) })
            .map(MemoryDesc)
    }
    pub fn broadcast(&self, tensor: &MemoryDesc, dims: &[Size]) -> Result<MemoryDesc> {
        let dims = self.values(dims)?;
        get(|out| unsafe {
            sys::fuseprim_graph_broadcast(out, self.0, tensor.0, count(&dims), dims.as_ptr())
        })
        .map(MemoryDesc)
    }
    /// Any view within the memory of a tensor that is no view itself.
    pub fn reinterpret<'a>(
        &self,
        tensor: &MemoryDesc,
        dims: &[Size],
        data_type: DataType,
        strides: Option<&[Size]>,
        byte_offset: impl Into<Size<'a>>,
    ) -> Result<MemoryDesc> {
        let (dims, strides) = (self.values(dims)?, self.strides(dims.len(), strides)?);
        let (rank, data_type, offset) = (count(&dims), data_type.to_c(), byte_offset.into().within(self.0)?);
        let (dims, strides) = (dims.as_ptr(), or_null(&strides));
        get(|out| unsafe {
            sys::fuseprim_graph_reinterpret(out, self.0, tensor.0, rank, dims, data_type, strides, offset)
        })
        .map(MemoryDesc)
    }
    /// With their symbols. The placeholder's own dims are those at the examples.
    pub fn dims_of(&self, tensor: &MemoryDesc) -> Result<Vec<Size<'_>>> {
        let dims =
            get_list(|rank, out| unsafe { sys::fuseprim_graph_get_dims(self.0, tensor.0, rank, out) })?;
        Ok(dims.into_iter().map(|value| Size { value, owner: Some(self) }).collect())
    }

    pub fn add_operation(&self, desc: &PrimitiveDesc) -> Result<()> {
        self.add_operation_with(desc, &[], "")
    }
    /// `args` has placeholders for the arguments that the descriptor has none for, such as seeds. `name`, unless
    /// it is empty, is for messages and plans.
    pub fn add_operation_with(
        &self,
        desc: &PrimitiveDesc,
        args: &[(i32, &MemoryDesc)],
        name: &str,
    ) -> Result<()> {
        let name =
            CString::new(name).map_err(|_| Error::InvalidArgument("graph: a name holds a NUL".into()))?;
        let args: Vec<_> =
            args.iter().map(|&(arg, tensor)| sys::fuseprim_graph_arg_t { arg, tensor: tensor.0 }).collect();
        check(unsafe {
            sys::fuseprim_graph_add_operation(self.0, desc.0, count(&args), args.as_ptr(), name.as_ptr())
        })
    }
    /// An argument of each execution, which gets the values that the tensor has now.
    pub fn add_output(&self, tensor: &MemoryDesc, strides: Option<&[Size]>) -> Result<()> {
        let strides = self.strides(tensor.dims().len(), strides)?;
        check(unsafe { sys::fuseprim_graph_add_output(self.0, tensor.0, or_null(&strides)) })
    }
    /// The same, dense in an order of axes that the graph chooses.
    pub fn add_output_any(&self, tensor: &MemoryDesc) -> Result<()> {
        check(unsafe { sys::fuseprim_graph_add_output_any(self.0, tensor.0) })
    }

    /// Fuses, compiles, and computes what follows from constants alone, which it does on the stream.
    pub fn compile(self, stream: &Stream) -> Result<Graph> {
        check(unsafe { sys::fuseprim_graph_compile(self.0, stream.0) })?;
        Ok(Graph(ManuallyDrop::new(self).0))
    }

    fn values(&self, sizes: &[Size]) -> Result<Vec<i64>> {
        sizes.iter().map(|size| size.within(self.0)).collect()
    }
    fn strides(&self, rank: usize, strides: Option<&[Size]>) -> Result<Option<Vec<i64>>> {
        match strides {
            Some(given) if given.len() != rank => {
                Err(Error::InvalidArgument(format!("graph: got {rank} dims and {} strides", given.len())))
            }
            _ => strides.map(|given| self.values(given)).transpose(),
        }
    }
}

impl Graph {
    /// The memories' dims and strides tell the sizes. `scratchpad` may be `None` in library mode.
    pub fn execute(&self, stream: &Stream, memories: &[&Memory], scratchpad: Option<&Memory>) -> Result<()> {
        let memories: Vec<_> = memories.iter().map(ToC::to_c).collect();
        check(unsafe {
            sys::fuseprim_graph_execute(
                self.0,
                stream.0,
                count(&memories),
                memories.as_ptr(),
                scratchpad.to_c(),
            )
        })
    }
    /// Takes a value for each of `add_size`'s symbols.
    pub fn plan(&self, values: &[i64]) -> Result<GraphPlan> {
        get(|out| unsafe { sys::fuseprim_graph_plan_create(out, self.0, count(values), values.as_ptr()) })
            .map(GraphPlan)
    }
    /// The axes of an output from `add_output_any`, the outermost first. `output` counts all outputs.
    pub fn output_order(&self, output: i32) -> Result<Vec<i64>> {
        get_list(|rank, out| unsafe { sys::fuseprim_graph_get_output_order(self.0, output, rank, out) })
    }
}

impl GraphPlan {
    pub fn desc_of(&self, argument: i32) -> Result<MemoryDesc> {
        let borrowed = get(|out| unsafe { sys::fuseprim_graph_plan_get_memory_desc(self.0, argument, out) })?;
        get(|out| unsafe { sys::fuseprim_memory_desc_clone(out, borrowed) }).map(MemoryDesc)
    }
    /// In bytes; 0 in library mode.
    pub fn scratchpad_size(&self) -> usize {
        get(|out| unsafe { sys::fuseprim_graph_plan_get_scratchpad_size(self.0, out) })
            .expect("a live handle has its size")
    }
    /// A line for each step, with the operations that it stands for.
    pub fn text(&self) -> String {
        get_text(|out| unsafe { sys::fuseprim_graph_plan_get_text(self.0, out) })
    }
    /// # Safety
    /// Each address is that of a tensor laid out as `desc_of` says, as [`Memory::wrap`] needs it. In user mode the
    /// same goes for `scratchpad`, with `scratchpad_size` bytes. What is written overlaps nothing else.
    pub unsafe fn execute(
        &self,
        stream: &Stream,
        addresses: &[*const c_void],
        scratchpad: *mut c_void,
    ) -> Result<()> {
        check(sys::fuseprim_graph_plan_execute(
            self.0,
            stream.0,
            count(addresses),
            addresses.as_ptr(),
            scratchpad,
        ))
    }
}

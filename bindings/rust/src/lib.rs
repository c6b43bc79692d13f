//! Fused tensor primitives for CUDA and the CPU: a safe layer over the C interface in [`sys`].
//!
//! Describe the tensors, create a [`PrimitiveDesc`] and from it a [`Primitive`], and execute that on [`Memory`].
//! To fuse across primitives, add their descriptors to a [`GraphBuilder`] instead.

/// Includes a file that the library's build derived from its C headers, and installed with them.
macro_rules! generated {
    ($name:literal) => {
        include!(concat!(env!("FUSEPRIM_RUST_DIR"), "/", $name));
    };
}

pub mod arg;
mod attr;
mod disk_cache;
mod enums;
mod graph;
mod handle;
mod memory;
mod params;
mod primitive;
pub mod sys;

pub use attr::{Attr, PostOps};
pub use disk_cache::{clear_disk_cache, disk_cache_report};
pub use enums::*;
pub use graph::{Graph, GraphBuilder, GraphPlan, Size};
pub use handle::{Error, Result};
pub use memory::{Element, Engine, Memory, MemoryDesc, Stream};
pub use params::*;
pub use primitive::*;

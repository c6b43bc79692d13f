//! The parameters of the larger primitives. Start from `default()`; `operations.h` says what each means.

use crate::enums::*;
use crate::handle::{get, Error, Result, ToC};
use crate::{sys, MemoryDesc};
use std::sync::Arc;

fn copy_list<T: Copy + Default>(name: &str, values: &[T], to: &mut [T]) -> Result<()> {
    if values.len() > to.len() {
        let message = format!("params: {name} has {} entries, but takes at most {}", values.len(), to.len());
        return Err(Error::InvalidArgument(message));
    }
    to.fill(T::default());
    to[..values.len()].copy_from_slice(values);
    Ok(())
}

macro_rules! params {
    ($($name:ident = $c:ident {
        $(spatial $list:ident: $entry:ty;)*
        $(counted($count:ident) $counted:ident: $item:ty;)*
        $(tensor $tensor:ident;)*
        $(plain $field:ident: $kind:ty;)*
    })*) => {$(
        #[derive(Clone, Debug, Default)]
        pub struct $name {
            raw: sys::$c,
            $($list: usize,)* // how many entries were given
            $($tensor: Option<Arc<MemoryDesc>>,)* // which `raw` points to
        }
        unsafe impl Send for $name {}
        unsafe impl Sync for $name {}

        impl $name {
            $(
                /// One entry for each spatial dimension, outermost first.
                pub fn $list(mut self, values: &[$entry]) -> Result<Self> {
                    copy_list(stringify!($list), values, &mut self.raw.$list)?;
                    self.$list = values.len();
                    Ok(self)
                }
            )*
            $(
                /// Without any, the default applies.
                pub fn $counted(mut self, values: &[$item]) -> Result<Self> {
                    copy_list(stringify!($counted), values, &mut self.raw.$counted)?;
                    self.raw.$count = values.len() as _;
                    Ok(self)
                }
            )*
            $(
                /// It keeps a copy of the descriptor.
                pub fn $tensor(mut self, desc: &MemoryDesc) -> Result<Self> {
                    let copy = get(|out| unsafe { sys::fuseprim_memory_desc_clone(out, desc.to_c()) })?;
                    self.raw.$tensor = copy;
                    self.$tensor = Some(Arc::new(MemoryDesc(copy)));
                    Ok(self)
                }
            )*
            $(
                #[must_use]
                pub fn $field(mut self, value: $kind) -> Self {
                    self.raw.$field = value as _;
                    self
                }
            )*
        }

        impl Params for $name {
            fn list_lengths(&self) -> Vec<(&'static str, usize)> {
                vec![$((stringify!($list), self.$list)),*]
            }
        }

        impl ToC for &$name {
            type C = sys::$c;
            fn to_c(&self) -> sys::$c {
                sys::$c { struct_size: std::mem::size_of::<sys::$c>(), ..self.raw }
            }
        }
    )*};
}

generated!("params.rs");

pub(crate) trait Params {
    fn list_lengths(&self) -> Vec<(&'static str, usize)>;

    /// C would take the missing entries of a short list as defaults.
    fn check_lists(&self, tensor: &MemoryDesc) -> Result<()> {
        let wanted = tensor.dims().len().saturating_sub(2);
        match self.list_lengths().into_iter().find(|&(_, length)| length != 0 && length != wanted) {
            Some((name, length)) => Err(Error::InvalidArgument(format!(
                "params: {name} has {length} entries for {wanted} spatial dimensions"
            ))),
            None => Ok(()),
        }
    }
}

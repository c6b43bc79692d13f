use crate::handle::{check, count, get, handle, Result, ToC};
use crate::{sys, BinaryAlg, DataType, EltwiseAlg, GradientSource, MemoryDesc, OperandOrder};
use crate::{AtRuntime, MathMode, NanMode, ReductionAlg, ScratchpadMode, TuningMode};

handle!(
    /// Steps applied in order to a primitive's result.
    PostOps, fuseprim_post_ops, fuseprim_post_ops_destroy, Sync
);
handle!(
    /// Scales, zero points, post-ops and modes.
    Attr, fuseprim_primitive_attr, fuseprim_primitive_attr_destroy, Sync
);

macro_rules! builders {
    ($($name:ident = $function:ident($($parameter:ident: $kind:ty),*);)*) => {$(
        pub fn $name(self, $($parameter: $kind),*) -> Result<Self> {
            check(unsafe { sys::$function(self.0, $($parameter.to_c()),*) }).map(|()| self)
        }
    )*};
}

impl PostOps {
    pub fn new() -> Result<Self> {
        get(|out| unsafe { sys::fuseprim_post_ops_create(out) }).map(Self)
    }
    builders! {
        sum = fuseprim_post_ops_append_sum(scale: f64, zero_point: i32);
        eltwise = fuseprim_post_ops_append_eltwise(alg: EltwiseAlg, alpha: f64, beta: f64);
        eltwise_backward = fuseprim_post_ops_append_eltwise_backward(
            alg: EltwiseAlg, alpha: f64, beta: f64, source: GradientSource, operand: &MemoryDesc);
        binary = fuseprim_post_ops_append_binary(alg: BinaryAlg, order: OperandOrder, operand: &MemoryDesc);
        binary_scalar = fuseprim_post_ops_append_binary_scalar(
            alg: BinaryAlg, order: OperandOrder, operand: f64);
        select = fuseprim_post_ops_append_select(condition: &MemoryDesc, operand: &MemoryDesc);
        round = fuseprim_post_ops_append_round(data_type: DataType);
        store = fuseprim_post_ops_append_store(output: &MemoryDesc);
        reduce = fuseprim_post_ops_append_reduce(alg: ReductionAlg, output: &MemoryDesc);
        dropout = fuseprim_post_ops_append_dropout(p: f64, seed: i64, offset: i64, at_runtime: AtRuntime);
        restore = fuseprim_post_ops_append_restore(step: i32);
    }
}

impl Attr {
    pub fn new() -> Result<Self> {
        get(|out| unsafe { sys::fuseprim_primitive_attr_create(out) }).map(Self)
    }
    /// Bit i of `mask` gives each slice along dst's dimension i its own scale.
    pub fn output_scales(self, mask: i32, scales: &[f32]) -> Result<Self> {
        let count = scales.len() as i64;
        check(unsafe { sys::fuseprim_primitive_attr_set_output_scales(self.0, count, mask, scales.as_ptr()) })
            .map(|()| self)
    }
    /// The values of `arg` are `(element - zero point) * scale`, with one of each for every block of `groups`
    /// elements.
    pub fn quantization(
        self,
        arg: i32,
        scales: Option<&MemoryDesc>,
        zero_points: Option<&MemoryDesc>,
        groups: &[i64],
    ) -> Result<Self> {
        check(unsafe {
            sys::fuseprim_primitive_attr_set_quantization(
                self.0,
                arg,
                scales.to_c(),
                zero_points.to_c(),
                count(groups),
                groups.as_ptr(),
            )
        })
        .map(|()| self)
    }
    /// The same for the main output, whose scales and zero points the primitive computes and writes.
    pub fn computed_quantization(
        self,
        scales: &MemoryDesc,
        zero_points: Option<&MemoryDesc>,
        groups: &[i64],
    ) -> Result<Self> {
        check(unsafe {
            sys::fuseprim_primitive_attr_set_computed_quantization(
                self.0,
                scales.to_c(),
                zero_points.to_c(),
                count(groups),
                groups.as_ptr(),
            )
        })
        .map(|()| self)
    }
    builders! {
        runtime_output_scales = fuseprim_primitive_attr_set_runtime_output_scales(mask: i32);
        input_scales = fuseprim_primitive_attr_set_input_scales(arg: i32, mask: i32);
        zero_points = fuseprim_primitive_attr_set_zero_points(arg: i32, mask: i32);
        post_ops = fuseprim_primitive_attr_set_post_ops(post_ops: &PostOps);
        pre_ops = fuseprim_primitive_attr_set_pre_ops(pre_ops: &PostOps);
        scratchpad_mode = fuseprim_primitive_attr_set_scratchpad_mode(mode: ScratchpadMode);
        math_mode = fuseprim_primitive_attr_set_math_mode(mode: MathMode);
        nan_mode = fuseprim_primitive_attr_set_nan_mode(mode: NanMode);
        tuning_mode = fuseprim_primitive_attr_set_tuning_mode(mode: TuningMode);
        pointer_alignment = fuseprim_primitive_attr_set_pointer_alignment(bytes: usize);
    }
}

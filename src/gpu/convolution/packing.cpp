#include "gpu/convolution/packing.hpp"

#include <numeric>

#include "gpu/map/map.hpp"

namespace fuseprim::impl::gpu::convolution {
namespace {

int64_t piece_of(DataType type) { return kVectorBytes / size_of(type); }

// The same dims with each row of `width` positions as one line of channels.
Dims folded_dims(Dims dims, int64_t width, int64_t pitch) {
  dims[kX] = 1;
  dims[kInner] = width * pitch;
  return dims;
}

void add_fold(Plan& plan, const GemmOperand& source, const View& dst, int64_t padding, int64_t width,
              int64_t pitch) {
  constexpr int kThreads = 256;
  const auto piece = static_cast<int>(piece_of(dst.type));
  Map loop(folded_dims(source.dims, width, pitch), dst);
  loop.dims.back() = round_up(loop.dims.back(), piece);
  loop.dst().strides[kX] = 0;
  View rows = source.view;
  rows.strides[kX] = rows.strides[kInner] = 0;
  KernelBuilder kernel(plan, loop);
  kernel.tensors()[0].access = Access::contiguous;
  kernel.count_up_to(reach_of(source.dims, source.view.strides));
  kernel.count_up_to(source.dims[kX] + width + std::abs(padding));
  Dims counted = loop.dims;
  counted.back() /= piece;
  kernel.set_loop(counted, piece);
  kernel.launch(convolution_fold_kernel, {.source = kernel.add_tensor(rows)},
                {.runs = counted.product(),
                 .padding = padding,
                 .width = source.dims[kX],
                 .channels = source.dims[kInner],
                 .position_stride = source.view.strides[kX],
                 .channel_stride = source.view.strides[kInner],
                 .pitch = pitch},
                {ceil_div(counted.product(), kThreads), kThreads}, text("positions of ", pitch, " channels"));
}

}  // namespace

bool is_readable(const Plan& plan, const GemmOperand& operand, DataType type) {
  const Dims& strides = operand.view.strides;
  return operand.view.type == type && plan.alignment_of(operand.view) == kVectorBytes &&
         (strides[kInner] == 1 || operand.dims[kInner] == 1) &&
         std::all_of(strides.begin(), strides.begin() + kInner,
                     [&](int64_t stride) { return stride % piece_of(type) == 0; });
}

View reserve_pieces(Plan& plan, const Dims& dims, DataType type, int alignment) {
  Dims stored = dims;
  stored.back() = round_up(dims.back(), alignment / size_of(type));
  View view = plan.scratchpad().reserve(stored, type);
  if (dims.back() == 1) view.strides.back() = 0;
  return view;
}

Packing::Packing(Plan& plan, const ImplicitGemm& gemm, Types types) : given_(gemm), packed_(gemm) {
  const ConvolutionAxis& x = gemm.axes[2];
  const int64_t piece = piece_of(types.first);
  // Every window must start on a piece.
  const int64_t pitch = round_up(gemm.channels(), piece / std::gcd(piece, x.stride));
  const bool reads_data = is_readable(plan, gemm.data, types.first);
  if (gemm.pass != Pass::transposed && !reads_data && gemm.channels() < piece && x.dilation == 1 &&
      x.kernel > 1 && x.stride <= x.kernel) {
    pitch_ = pitch;
    fold(plan, types);
  } else if (!reads_data) {
    packed_.data.view = reserve_pieces(plan, gemm.data.dims, types.first);
  }
  if (!is_readable(plan, packed_.other, types.second))
    packed_.other.view = reserve_pieces(plan, gemm.other.dims, types.second);
}

void Packing::fold(Plan& plan, Types types) {
  const ConvolutionAxis& x = given_.axes[2];
  const int64_t channels = x.kernel * pitch_;
  folded_width_ = (x.output - 1) * x.stride + x.kernel;
  packed_.axes[2] = {.input = x.output, .output = x.output};
  GemmOperand& data = packed_.data;
  data.view = reserve_pieces(plan, folded_dims(data.dims, folded_width_, pitch_), types.first);
  data.view.strides[kX] = x.output == 1 ? 0 : x.stride * pitch_;
  data.dims[kX] = x.output;
  data.dims[kInner] = channels;
  if (given_.finds_weights()) {
    const Dims dims = folded_dims(given_.epilogue.dims, x.kernel, pitch_);
    packed_.epilogue = {dims, reserve_pieces(plan, dims, given_.accumulator)};
  } else {
    packed_.other.dims = folded_dims(given_.other.dims, x.kernel, pitch_);
    packed_.other.view = reserve_pieces(plan, packed_.other.dims, types.second);
  }
}

double Packing::time(const DeviceFacts& device) const {
  double total = is_folded() && given_.finds_weights() ? kLaunchTime : 0;
  for (GemmOperand ImplicitGemm::* operand : {&ImplicitGemm::data, &ImplicitGemm::other}) {
    if ((packed_.*operand).view != (given_.*operand).view) total += copying_time(device, given_.*operand);
  }
  return total;
}

void Packing::add_copies(Plan& plan) const {
  const auto copy = [&](const GemmOperand& given, const GemmOperand& packed) {
    if (packed.view == given.view) {
      plan.rely_on(given.view, kVectorBytes);
    } else {
      add_map(plan, conversion(given.dims, given.view, packed.view));
    }
  };
  const ConvolutionAxis& x = given_.axes[2];
  if (is_folded()) {
    add_fold(plan, given_.data, packed_.data.view, x.padding, folded_width_, pitch_);
  } else {
    copy(given_.data, packed_.data);
  }
  if (is_folded() && !given_.finds_weights()) {
    add_fold(plan, given_.other, packed_.other.view, 0, x.kernel, pitch_);
  } else {
    copy(given_.other, packed_.other);
  }
}

void Packing::add_unfolding(Plan& plan) const {
  if (!is_folded() || !given_.finds_weights()) return;
  View result = packed_.epilogue.dst();
  result.strides[kX] = pitch_;
  if (given_.channels() == 1) result.strides[kInner] = 0;
  add_map(plan, given_.epilogue.reading(result));
}

}  // namespace fuseprim::impl::gpu::convolution

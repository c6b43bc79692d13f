// A whole small product in one launch, on any types and strides, without tensor cores. A block takes a square
// of the result, and a thread kWidth columns of one row. The loop counts its two inner dimensions in squares.
#include "expression/epilogue.cuh"
#include "mma/scalar.cuh"

using Result = TypeOf<kConfig.accumulator>;
using Accumulator = Wrapping<Result>;
constexpr int kSide = kSmallSide;
constexpr int kLoads = kSide * kSide / kThreads;

using Square = ScalarPanel<Accumulator, kSide, kSide>;

// One step of an operand's lines, on its way from memory. Neighbouring threads read the denser direction.
template <Tensor kTensor, Tensor kZeroPoint, int kLineAxis>
struct OperandStep {
  using Type = TypeOf<kTensor.type>;

  const Type* corner;
  Index line_stride;
  Index k_stride;
  bool is_along_k;
  int lines;
  Accumulator zero_points[kLoads] = {};
  Type values[kLoads] = {};  // as they are, so that nothing waits for them yet

  OperandStep(const Loop& loop, const SmallOperand& operand, const Place& at, int lines)
      : corner(loop.address<kTensor>(at)),
        line_stride(loop.strides[kTensor.number][kLineAxis]),
        k_stride(operand.k_stride),
        is_along_k(operand.is_along_k.value != 0),
        lines(lines) {
#pragma unroll
    for (int load = 0; kZeroPoint && load < kLoads; ++load) {
      const Index offset = smaller(line_of(load), lines - 1) * loop.strides[kZeroPoint.number][kLineAxis];
      zero_points[load] = loop.address<kZeroPoint, s32>(at)[offset];
    }
  }

  int line_of(int load) const {
    return is_along_k ? (load * kThreads + threadIdx.x) / kSide : threadIdx.x % kSide;
  }
  int depth_of(int load) const {
    return is_along_k ? threadIdx.x % kSide : (load * kThreads + threadIdx.x) / kSide;
  }

  void fetch(Index first, Index k) {
#pragma unroll
    for (int load = 0; load < kLoads; ++load) {
      const Index depth = first + depth_of(load);
      if (line_of(load) < lines && depth < k)
        values[load] = corner[line_of(load) * line_stride + depth * k_stride];
    }
  }

  void publish(Square& square, Index remaining) const {
#pragma unroll
    for (int load = 0; load < kLoads; ++load) {
      const Accumulator value = static_cast<Accumulator>(to<Result>(values[load])) - zero_points[load];
      square.at[depth_of(load)][line_of(load)] = depth_of(load) < remaining ? value : 0;
    }
  }
};

FP_KERNEL(parameters) {
  const Loop& loop = parameters.loop;
  Place corner = Place::of(static_cast<Index>(blockIdx.x), loop.dims);
  corner.at[kRank - 2] *= kSide;
  corner.inner() *= kSide;
  const int rows = valid_in_run(parameters.rows - corner.at[kRank - 2], kSide);
  const int columns = valid_in_run(loop.row_length - corner.inner(), kSide);
  ScalarTile<Accumulator, kSide, 1, kWidth> product;
  const Index k = parameters.k;

  follow_previous_kernel(parameters.loop);
  __shared__ Square a_square;
  __shared__ Square b_square;
  OperandStep<kConfig.a, kConfig.a_zero_point, kRank - 2> a(loop, parameters.a, corner, rows);
  OperandStep<kConfig.b, kConfig.b_zero_point, kRank - 1> b(loop, parameters.b, corner, columns);
  a.fetch(0, k);
  b.fetch(0, k);
  for (Index first = 0; first < k; first += kSide) {
    a.publish(a_square, k - first);
    b.publish(b_square, k - first);
    __syncthreads();
    a.fetch(first + kSide, k);
    b.fetch(first + kSide, k);
    product.multiply(a_square, b_square);
    __syncthreads();
  }

  if (product.top >= rows || product.left >= columns) return;
  Run run{corner, 0, valid_in_run(columns - product.left)};
  run.place.at[kRank - 2] += product.top;
  run.place.inner() += product.left;
  finish_run(loop, run, [&](int element) { return static_cast<Result>(product.accumulator[0][element]); });
}

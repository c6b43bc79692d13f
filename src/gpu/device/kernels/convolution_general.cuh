// Tiles without tensor cores, on any types and strides. The threads form a square, and each has a patch.
#include "kernels/convolution/tile.cuh"
#include "mma/scalar.cuh"

constexpr int kSide = kGeneralSide;
constexpr int kPatchRows = kTileRows / kSide;
constexpr int kPatchColumns = kTileColumns / kSide;

struct Panels {
  ScalarPanel<Accumulator, kSide, kTileRows> rows;
  ScalarPanel<Accumulator, kSide, kTileColumns> columns;
};

// One step of an operand on its way from memory. Neighbouring threads read its denser direction.
template <class Type, bool kIsData, bool kAlongDepth>
struct OperandStep {
  static constexpr bool kGivesRows = kIsData != kFindsWeights;
  static constexpr int kCount = kGivesRows ? kPatchRows : kPatchColumns;

  const Type* start;
  ZeroPoints<kIsData ? kConfig.data_zero_point : kConfig.other_zero_point> zero_points;
  Accumulator shifts[kCount];
  Term lines[kCount];
  Type values[kCount];  // as they are, so that nothing waits for them yet
  bool exists[kCount];

  static int depth() { return kAlongDepth ? threadIdx.x % kSide : threadIdx.x / kSide; }
  static int line(int index) {
    return (kAlongDepth ? threadIdx.x / kSide : threadIdx.x % kSide) + index * kSide;
  }

  OperandStep(const Tile& tile, const Type* start) : start(start), zero_points(tile.parameters.loop) {
#pragma unroll
    for (int index = 0; index < kCount; ++index)
      lines[index] = kIsData ? tile.data_line(line(index)) : tile.other_line(line(index));
  }

  void fetch(const Tile& tile, Index first) {
    const Term step = tile.at_depth(first + depth());
#pragma unroll
    for (int index = 0; index < kCount; ++index) {
      const Spot spot = kIsData ? tile.in_data(lines[index], step) : tile.in_other(lines[index], step);
      exists[index] = spot.exists;
      values[index] = spot.exists ? start[spot.offset] : Type{};
      shifts[index] = zero_points.kVary && !spot.exists
                          ? 0
                          : zero_points.at(tile.group(), lines[index].outer, step.channel);
    }
  }

  void publish(Panels& panels) const {
    constexpr bool kIsShifted = bool(kIsData ? kConfig.data_zero_point : kConfig.other_zero_point);
    Accumulator* row = kGivesRows ? panels.rows.at[depth()] : panels.columns.at[depth()];
#pragma unroll
    for (int index = 0; index < kCount; ++index)
      row[line(index)] = kIsShifted && !exists[index] ? 0 : shifted(values[index], shifts[index]);
  }
};

FP_KERNEL(parameters) {
  static_assert(2 * sizeof(Panels) <= kSharedBytes && sizeof(StagedTile) <= kSharedBytes);
  char* const memory = dynamic_shared_memory<kSharedBytes>();
  const Loop& loop = parameters.loop;
  const Tile tile(parameters);
  ScalarTile<Accumulator, kTileColumns, kPatchRows, kPatchColumns> product;

  follow_previous_kernel(parameters.loop);
  OperandStep<Data, true, kConfig.data_along_depth> data(tile, loop.address<kConfig.data>());
  OperandStep<Other, false, kConfig.other_along_depth> other(tile, loop.address<kConfig.other>());
  data.fetch(tile, tile.begin);
  other.fetch(tile, tile.begin);
  // With double buffering, one barrier keeps each step's writes from the reads before the last.
  int buffer = 0;
#pragma unroll 1
  for (Index first = tile.begin; first < tile.end; first += kSide, buffer ^= 1) {
    Panels& panels = reinterpret_cast<Panels*>(memory)[buffer];
    data.publish(panels);
    other.publish(panels);
    __syncthreads();
    data.fetch(tile, first + kSide);
    other.fetch(tile, first + kSide);
    product.multiply(panels.rows, panels.columns);
  }

  __syncthreads();
  StagedTile& staged = *reinterpret_cast<StagedTile*>(memory);
#pragma unroll
  for (int row = 0; row < kPatchRows; ++row) {
#pragma unroll
    for (int column = 0; column < kPatchColumns; ++column)
      staged.at[product.top + row][product.left + column] =
          static_cast<Result>(product.accumulator[row][column]);
  }
  __syncthreads();
  finish_tile(tile, staged);
}

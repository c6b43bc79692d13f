#include "cpu/expression/block.hpp"

#include <bit>
#include <memory>

#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu {
namespace {

// Short enough that the processor reads ahead into the next tile while it computes on this one.
constexpr int64_t kStreamingTileBytes = 4096;
// From this length a row is worth a tile of its own, which spares copying rows that are not adjacent.
constexpr int64_t kLongRow = 384;
// The same for a lone instruction, whose kernel steps from row to row, and for one whose tiles would need no
// copy.
constexpr int64_t kDirectRow = 48;
constexpr int64_t kDirectDenseRow = 96;
constexpr int64_t kBand = 32;  // of such rows, in one call
constexpr int64_t kSmallBlock = 256;
// Smaller tensors are likely to be in the cache already.
constexpr int64_t kCachedBytes = 512 * 1024;

struct Workspace {
  std::vector<TileBuffer> registers;
  Staging staging;
};

// On the heap, since the caller's stack may be small.
Workspace& workspace(size_t registers) {
  thread_local const auto own = std::make_unique<Workspace>();
  if (own->registers.size() < registers) own->registers.resize(registers);
  return *own;
}

// A rounding stages the whole tile in its type.
int widest_staging(const Map& map) {
  int widest = 0;
  for (const Node& node : map.nodes) {
    if (node.op == Op::round) widest = std::max(widest, alignment_of(node.type));
  }
  return widest;
}

Map reading_map(const BlockReader::Source& source, TileShape largest, Domain domain, int64_t pitch) {
  Map map({largest.rows, largest.columns}, {.slot = 1, .type = type_of(domain), .strides = {pitch, 1}},
          domain);
  Operand operand{{.slot = 0, .type = source.type, .strides = {source.row, source.column}}};
  if (source.has_zero_point) operand.zero_point = {.slot = 2, .type = fuseprim_s32};
  map.t() = map.dequantize(operand);
  return map;
}

}  // namespace

// One thread's way through one block.
class BlockMap::Walk {
 public:
  Walk(const BlockMap& map, Slots slots, const Dims& origin, const void* own_buffer, const Dims& task)
      : map_(map), program_(map.program_) {
    sink_.upcoming.fill({space_.registers[0].values, 0});
    for (size_t index = 0; index < map.tensors_.size(); ++index) {
      const View& view = map.tensors_[index].view();
      origins_[index] = view.slot == kBlockSlot ? tile_address(view, own_buffer)
                                                : tile_address(view, slots[view.slot], origin);
    }
    for (const auto& [tensor, strides] : map.part_strides_)
      origins_[tensor] += offset_at(task, strides) * map.tensors_[tensor].size();
  }

  void run(TileShape block) {
    const auto is_one_row = [&](const TileAccess& tensor) {
      return tensor.is_dense(block) || (tensor.repeats_columns() && tensor.repeats_rows());
    };
    if (block.rows > 1 && std::ranges::all_of(map_.tensors_, is_one_row)) {
      block = {1, block.count()};
      tile_ = {1, map_.longest_tile_};
    }
    if (program_.instructions.size() == 1 && program_.instructions[0].kind == Kind::load &&
        program_.outputs.size() == 1 && !map_.past_caches_ &&
        (program_.keeps_type ? copy(block) : convert(block)))
      return;
    const auto is_pitched = [&](const TileAccess& tensor) {
      return tensor.has_dense_rows() && !tensor.repeats_rows() && !tensor.is_dense(block);
    };
    if (map_.is_one_loop_ &&
        (block.rows == 1 ||
         block.columns >= (std::ranges::any_of(map_.tensors_, is_pitched) ? kDirectRow : kDirectDenseRow)))
      return run_rows(block);
    Position next = start_of_band(0, block);
    while (next.shape.rows > 0) {
      at_ = next;
      next.column += next.shape.columns;
      next.shape.columns = std::min(tile_.columns, block.columns - next.column);
      if (next.shape.columns == 0) next = start_of_band(at_.row + tile_.rows, block);
      look_ahead(next.shape.rows > 0 ? next : at_, block);
      run_tile(at_.shape);
    }
  }

 private:
  using Kind = TileProgram::Instruction::Kind;

  struct Kept {
    const char* first = nullptr;
    TileShape shape;
  };

  struct Position {
    int64_t row;
    int64_t column;
    TileShape shape;
  };

  char* first(size_t tensor, const Position& at) const {
    return map_.tensors_[tensor].grid(origins_[tensor]).at(at.row, at.column);
  }
  char* first(size_t tensor) const { return first(tensor, at_); }

  // These two need no tiles. They return false for layouts that do.
  bool copy(TileShape block) const {
    if ((map_.transposes_ && block.count() > kSmallBlock) || map_.tensors_[0].has_nibbles() ||
        !std::ranges::all_of(map_.tensors_, &TileAccess::is_evenly_spaced))
      return false;
    map_.tensors_[0].copy_to(map_.tensors_[1], origins_[0], origins_[1], block);
    return true;
  }

  // To or from the type of t.
  bool convert(TileShape block) const {
    const TileAccess& src = map_.tensors_[0];
    const TileAccess& dst = map_.tensors_[1];
    const bool widens = dst.serves_as_register({1, 1});
    if (widens == src.serves_as_register({1, 1}) || !src.has_dense_rows() || !dst.has_dense_rows() ||
        (block.columns < kDirectRow && block.rows > 1))
      return false;
    const int64_t rows_ahead = ceil_div(kStreamingTileBytes / 4, block.columns);
    for (int64_t row = 0; row < block.rows; ++row) {
      prefetch_row(row + rows_ahead, block);
      const Position at{row, 0, {1, block.columns}};
      if (widens) {
        src.load(first(0, at), at.shape, first(1, at), nullptr, space_.staging);
      } else {
        dst.store({first(0, at), ~size_t{0}}, first(1, at), at.shape, false, space_.staging);
      }
    }
    return true;
  }

  void prefetch_row(int64_t row, TileShape block) const {
    if (row >= block.rows) return;
    for (const int tensor : map_.scattered_)
      map_.tensors_[tensor].prefetch(first(tensor, {row, 0}), {1, block.columns});
  }

  // The one instruction goes from tensor to tensor, so a row need not fit in a register.
  void run_rows(TileShape block) {
    const TileProgram::Instruction& last = program_.instructions.back();
    const size_t dst = program_.inputs.size();
    const int64_t rows_ahead = ceil_div(kStreamingTileBytes / 4, block.columns);
    // Prefetches go between the bands, and must not come in bursts.
    const int64_t band = map_.scattered_.empty() ? kBand : std::clamp<int64_t>(rows_ahead / 4, 1, kBand);
    sink_.storage = map_.tensors_[dst].storage();
    sink_.pitch = map_.tensors_[dst].pitch();
    for (int64_t top = 0; top < block.rows; top += band) {
      sink_.rows = std::min(band, block.rows - top);
      sink_.data = first(dst, {top, 0});
      for (const TileProgram::Instruction& source : std::span(program_.instructions.data(), &last)) {
        Stream& stream = registers_[source.result];
        if (source.kind == Kind::constant) {
          stream.set({&program_.constants[source.index], 0});
        } else if (const TileAccess& tensor = map_.tensors_[source.index]; tensor.has_dense_rows()) {
          stream.set({first(source.index, {top, 0}), ~size_t{0}, tensor.storage(), tensor.pitch()});
        } else {
          stream.set(tensor.repeat(first(source.index, {top, 0}), sink_.rows,
                                   space_.registers[source.result].values, space_.staging));
        }
      }
      std::array<Stream, 4> operands;
      for (int index = 0; index < last.operand_count; ++index)
        operands[index].set(registers_[last.operands[index]]);
      for (int64_t row = 0; !map_.scattered_.empty() && row < band; ++row)
        prefetch_row(top + row + rows_ahead, block);
      last.kernel(operands.data(), sink_, block.columns);
    }
  }

  Position start_of_band(int64_t row, TileShape block) const {
    const size_t dst = program_.inputs.size();
    const TileShape tile = tile_;
    Position start{row, 0, {std::min(tile.rows, block.rows - row), std::min(tile.columns, block.columns)}};
    // A short first tile makes the others start on dst's cache lines.
    if (map_.splits_columns_ && block.columns > tile.columns && map_.tensors_[dst].has_dense_rows()) {
      const auto lead = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(first(dst, start)) % kCacheLine) /
                        map_.tensors_[dst].size();
      if (lead != 0 && lead < tile.columns && (map_.past_caches_ || block.columns > 4 * tile.columns))
        start.shape.columns = lead;
    }
    return start;
  }

  void look_ahead(const Position& next, TileShape block) {
    for (size_t index = 0; index < map_.streamed_.size(); ++index) {
      const int tensor = map_.streamed_[index];
      sink_.upcoming[index] = {first(tensor, next), static_cast<size_t>(map_.tensors_[tensor].size())};
    }
    for (const int tensor : map_.scattered_) map_.tensors_[tensor].prefetch(first(tensor, next), next.shape);
    // The ragged ends of a row do go through the caches, and a miss there would hold up all later stores.
    if (map_.past_caches_ && next.column == 0 && next.shape.rows == 1) {
      const size_t dst = program_.inputs.size();
      for (char* const end : {first(dst, next), first(dst, {next.row, block.columns})}) {
        if (reinterpret_cast<uintptr_t>(end) % kCacheLine != 0) __builtin_prefetch(end);
      }
    }
  }

  void load(const TileProgram::Instruction& instruction, TileShape shape, char* values) {
    char* const source = first(instruction.index);
    if (instruction.result < TileProgram::kKeptRegisters) {
      Kept& kept = kept_[instruction.result];
      if (kept.first == source && kept.shape == shape) return;
      kept = {source, shape};
    }
    const TileAccess& tensor = map_.tensors_[instruction.index];
    registers_[instruction.result].set(instruction.feeds_only_kernels && tensor.suits_kernels(shape)
                                           ? Stream{source, ~size_t{0}, tensor.storage()}
                                           : tensor.load(source, shape, values,
                                                         space_.registers[instruction.result].repeated,
                                                         space_.staging));
  }

  void round(const TileProgram::Instruction& instruction, TileShape shape, char* values) {
    const Stream x = registers_[instruction.operands[0]];
    char* const result = x.index_mask == 0 ? space_.registers[instruction.result].repeated : values;
    const int64_t count = x.index_mask == 0 ? 2 * kGroup : shape.count();
    instruction.narrow(x.data, space_.staging.unconverted.values, count);
    instruction.widen(space_.staging.unconverted.values, result, count);
    registers_[instruction.result] = {result, x.index_mask};
  }

  void count(const TileProgram::Instruction& instruction, TileShape shape, char* values) const {
    map_.tensors_[instruction.index].for_each_stretch(first(instruction.index), shape, values,
                                                      instruction.count);
  }

  void draw(const TileProgram::Random& random, TileShape shape, char* values) const {
    const auto plus = [&](int64_t given, std::optional<int> added) {
      return static_cast<int64_t>(given + (added ? *reinterpret_cast<const uint64_t*>(origins_[*added]) : 0));
    };
    const Draw whole{plus(random.seed, random.added_seed), plus(random.offset, random.added_offset),
                     random.bits};
    map_.tensors_[random.index].for_each_stretch(
        first(random.index), shape, values,
        [&](Progression stretch, char* to) { random.kernel(whole, stretch, to); });
  }

  void store_outputs(TileShape shape, bool is_dst_written) {
    const size_t dst = program_.inputs.size();
    const auto values = [&](size_t output) { return registers_[program_.outputs[output].source]; };
    size_t output = is_dst_written ? 1 : 0;
    if (map_.dst_parts_ == 2 && map_.tensors_[dst].store_pairs(values(0), values(1), first(dst), shape))
      output = 2;
    for (; output < program_.outputs.size(); ++output) {
      if (program_.outputs[output].folds.reset != nullptr) {
        map_.tensors_[dst + output].fold(program_.outputs[output].folds, values(output).data,
                                         first(dst + output), shape, space_.staging);
        continue;
      }
      map_.tensors_[dst + output].store(values(output), first(dst + output), shape,
                                        map_.past_caches_ && map_.tensors_[dst + output].has_dense_rows(),
                                        space_.staging);
    }
  }

  void run_tile(TileShape shape) {
    const size_t dst = program_.inputs.size();
    const bool can_write =
        program_.instructions.back().kind == Kind::compute && program_.outputs.size() == 1
            ? map_.tensors_[dst].suits_kernels(shape) &&
                  (!map_.past_caches_ || reinterpret_cast<uintptr_t>(first(dst)) % kCacheLine == 0)
            : map_.tensors_[dst].serves_as_register(shape) && !map_.past_caches_;
    const TileProgram::Instruction* const writes_dst = can_write ? map_.writer_of_dst() : nullptr;
    for (const TileProgram::Instruction& instruction : program_.instructions) {
      char* const values =
          &instruction == writes_dst ? first(dst) : space_.registers[instruction.result].values;
      if (instruction.kind == Kind::compute) {
        std::array<Stream, 4> operands;
        for (int index = 0; index < instruction.operand_count; ++index)
          operands[index].set(registers_[instruction.operands[index]]);
        sink_.data = values;
        sink_.storage = &instruction == writes_dst ? map_.tensors_[dst].storage() : Storage::plain;
        sink_.fetches = &instruction == &program_.instructions[program_.slowest] && !map_.streamed_.empty();
        sink_.past_caches = map_.past_caches_ && &instruction == writes_dst;
        instruction.kernel(operands.data(), sink_, shape.count());
        registers_[instruction.result] = {values, ~size_t{0}};
      } else if (instruction.kind == Kind::load) {
        load(instruction, shape, values);
      } else if (instruction.kind == Kind::round) {
        round(instruction, shape, values);
      } else if (instruction.kind == Kind::constant) {
        registers_[instruction.result] = {&program_.constants[instruction.index], 0};
      } else {
        instruction.kind == Kind::index ? count(instruction, shape, values)
                                        : draw(program_.draws[instruction.index], shape, values);
        registers_[instruction.result] = {values, ~size_t{0}};
      }
    }
    store_outputs(shape, writes_dst != nullptr && registers_[writes_dst->result].data == first(dst));
  }

  const BlockMap& map_;
  const TileProgram& program_;
  Workspace& space_ = workspace(program_.registers);
  TileShape tile_ = map_.tile_;
  Position at_{};
  Sink sink_{};
  std::array<char*, kMaxTensors> origins_;
  std::array<Stream, TileProgram::kMostRegisters> registers_;
  std::array<Kept, TileProgram::kKeptRegisters> kept_;
};

BlockMap::BlockMap(const Map& map, const Options& options)
    : dst_parts_(is_complex(map.dst().type) ? 2 : 1), splits_columns_(options.column_axes == 1) {
  const int row_axis = map.dims.size() - 1 - options.column_axes;
  program_ = lower(map, row_axis);
  if (program_.keeps_type) dst_parts_ = 1;
  const auto add = [&](const View& view, Converter converter) {
    tensors_.emplace_back(view, map.dims, row_axis, converter, map.domain);
  };
  for (const View& view : program_.inputs)
    add(view, program_.keeps_type ? nullptr : load_converter(view.type, map.domain));
  auto parts = options.part_strides.begin();
  for (const auto& [view, source, folds] : program_.outputs) {
    if (folds.reset != nullptr && parts != options.part_strides.end()) {
      if (!parts->empty()) part_strides_.emplace_back(tensors_.size(), *parts);
      ++parts;
    }
    add(view, program_.keeps_type ? nullptr : store_converter(map.domain, view.type));
  }
  const int register_size = program_.keeps_type ? tensors_[0].size() : size_of(type_of(map.domain));
  const TileShape whole{map.dims[row_axis], Dims(map.dims.begin() + row_axis + 1, map.dims.end()).product()};
  transposes_ = std::ranges::any_of(tensors_, &TileAccess::is_transposed);
  choose_tile(whole, std::max(register_size, widest_staging(map)));
  const TileAccess& dst = tensors_[program_.inputs.size()];
  past_caches_ = options.past_caches && dst.has_dense_rows() &&
                 (dst.is_dense(tile_) || tile_.columns * dst.size() >= 2 * kCacheLine);
  choose_prefetches(map.dims, options.is_steady);
  is_one_loop_ = is_one_loop();
}

// The last instruction has read all else, so it can write straight into dst.
const TileProgram::Instruction* BlockMap::writer_of_dst() const {
  const TileProgram::Instruction& last = program_.instructions.back();
  const auto is_folded = [](const TileProgram::Output& output) { return output.folds.reset != nullptr; };
  const bool gives_dst = std::all_of(program_.outputs.begin() + 1, program_.outputs.end(), is_folded) &&
                         program_.outputs[0].source == last.result;
  return gives_dst && last.result >= TileProgram::kKeptRegisters ? &last : nullptr;
}

bool BlockMap::is_one_loop() const {
  using Kind = TileProgram::Instruction::Kind;
  const auto works = [](const TileProgram::Instruction& instruction) {
    return instruction.kind != Kind::constant && instruction.kind != Kind::load;
  };
  const auto is_direct = [](const TileAccess& tensor) {
    return tensor.suits_kernels({1, 1}) || tensor.repeats_columns();
  };
  return program_.outputs.size() == 1 && streamed_.empty() && !past_caches_ && writer_of_dst() != nullptr &&
         writer_of_dst()->kind == Kind::compute && std::ranges::count_if(program_.instructions, works) == 1 &&
         tensors_.back().suits_kernels({1, 1}) && std::ranges::all_of(tensors_, is_direct);
}

void BlockMap::choose_prefetches(const Dims& dims, bool is_steady) {
  const auto bytes_of = [&](const View& view) {
    int64_t elements = 1;
    for (int axis = 0; axis < dims.size(); ++axis) elements *= view.strides[axis] == 0 ? 1 : dims[axis];
    return elements * unpacked_size_of(view.type);
  };
  is_steady = is_steady || std::ranges::none_of(tensors_, [](const TileAccess& tensor) {
                return tensor.view().slot == kBlockSlot;
              });
  for (int index = 0; index < std::ssize(tensors_); ++index) {
    const TileAccess& tensor = tensors_[index];
    const bool is_output = index >= std::ssize(program_.inputs);
    if (tensor.view().slot == kBlockSlot || tensor.view().is_index() ||
        bytes_of(tensor.view()) <= kCachedBytes || (tensor.repeats_rows() && tile_.rows > 1) ||
        (is_output && past_caches_))
      continue;
    if (!tensor.is_dense(tile_)) {
      // The processor follows rows across small gaps.
      const bool is_nearly_dense =
          tensor.has_dense_rows() && tensor.pitch() <= 2 * tile_.columns * tensor.size();
      if (!is_nearly_dense || bytes_of(tensor.view()) >= kSteadyBytes) scattered_.push_back(index);
    } else if (streamed_.size() < Sink{}.upcoming.size() &&
               (!is_steady || bytes_of(tensor.view()) >= kSteadyBytes)) {
      streamed_.push_back(index);
    }
  }
}

void BlockMap::choose_tile(TileShape whole, int register_size) {
  int widest = register_size;
  for (const TileAccess& tensor : tensors_) widest = std::max(widest, tensor.size());
  const int64_t capacity = kTileBytes / widest;
  const int64_t streaming = std::max<int64_t>(kStreamingTileBytes / register_size, 256);
  longest_tile_ = std::min(streaming, capacity);
  const auto with_columns = [&](int64_t columns, int64_t count) {
    const int64_t rows = count / columns;
    // Whole groups need no masks.
    const int64_t unit = kGroup >> std::min(std::countr_zero(static_cast<uint64_t>(columns)), 4);
    return TileShape{std::min({whole.rows, std::max(rows / unit * unit, unit), capacity / columns}), columns};
  };
  if (transposes_) {
    const int64_t side = widest == 1 ? 128 : widest <= 4 ? 64 : 32;
    // Whole rows are better still, if the tile keeps a cache line of each column.
    const bool takes_rows = whole.columns * kCacheLine <= kTileBytes;
    const int64_t wanted = takes_rows ? whole.columns : std::max(side, capacity / whole.rows / side * side);
    tile_ = with_columns(splits_columns_ ? std::min(whole.columns, wanted) : whole.columns, capacity);
  } else if (whole.columns >= kLongRow) {
    tile_ = {1, std::min(whole.columns, longest_tile_)};
  } else {
    const bool is_regular = std::ranges::all_of(tensors_, &TileAccess::is_evenly_spaced);
    tile_ = with_columns(whole.columns, is_regular ? std::min(2 * streaming, capacity) : capacity);
  }
}

void BlockMap::run(Slots slots, const Dims& origin, TileShape block, const void* own_buffer,
                   const Dims& task) const {
  Walk(*this, slots, origin, own_buffer, task).run(block);
}

BlockReader::BlockReader(const Source& source, TileShape largest, Domain domain, int64_t pitch)
    : map_(reading_map(source, largest, domain, pitch)) {}

}  // namespace fuseprim::impl::cpu

// Where an attention kernel's task lies. For each pair of a sequence and a key head, the queries of the
// group's heads make one list of rows: row r is query r / group of member r % group. Rows and keys count from
// the sequence's start.
#pragma once

#include "kernels/attention/sequences.cuh"
#include "ptx/warp.cuh"

struct TaskPlace {
  Index batch;
  Index key_head;
  int tile;
  int split;
  int chunk;
  int length;  // of the keys, at run time
  int shift;   // query i has the position i + shift
  // Only set where they are packed, which spares a producer's few registers.
  Span packed_queries;
  Span packed_keys;
};

// The walked lines that an own line meets, the mask aside.
struct Sight {
  int begin;
  int end;

  bool has(int line) const { return (!(kOwnsKeys || kConfig.has_left) || line >= begin) && line < end; }
};

// A tile of own lines. Most kernels have a block for each. A parameter of the type LazyTask is one, or
// converts to one, so that a kernel need not keep it in registers for steps that have no use for it.
struct Task : TaskPlace {
  const Parameters& parameters;

  Task(const Parameters& parameters, const TaskPlace& place) : TaskPlace(place), parameters(parameters) {}
  // With packed sequences, whole warps call this.
  Task(const Parameters& parameters, Index number = blockIdx.x) : parameters(parameters) {
    const auto [at] = Coordinates<5>::of(number, parameters.grid);
    Index sequence = at[0] * parameters.grid[2] + at[2];
    key_head = take_remainder(sequence, parameters.grid_heads);
    // The longest causal walks start first.
    tile = static_cast<int>(kOwnsKeys ? at[1] : parameters.grid[1].value - 1 - at[1]);
    split = static_cast<int>(at[3]);
    chunk = static_cast<int>(at[4]);
    if constexpr (kOwnEnds) {
      const Sequences<kOwnEnds> own{parameters,
                                    kOwnsKeys ? parameters.key_end_limits : parameters.query_end_limits};
      sequence = own.sequence_of_tile(tile, kOwnsKeys ? 1 : group());
      tile -= own.first_tile_of(static_cast<int>(sequence), kOwnsKeys ? 1 : group());
    }
    if (kConfig.query_ends && number == 0) query_sequences().check();
    if (kConfig.key_ends && number == 0) key_sequences().check();
    move_to(sequence);
  }

  void move_to(Index sequence) {
    const bool is_past_the_ends = kOwnEnds && sequence == parameters.batch;
    batch = is_past_the_ends ? 0 : sequence;
    if constexpr (kConfig.query_ends) packed_queries = query_sequences().lines_of(static_cast<int>(sequence));
    if constexpr (kConfig.key_ends) packed_keys = key_sequences().lines_of(static_cast<int>(sequence));
    length = is_past_the_ends ? 0 : keys();
    if constexpr (kConfig.key_lengths)
      length = static_cast<int>(clamp<s64>(
          parameters.loop.address<kConfig.key_lengths>()[batch * stride<kConfig.key_lengths>(0)], 0, length));
    shift = kConfig.is_bottom_right ? length - queries() : 0;
  }

  Sequences<kConfig.query_ends> query_sequences() const { return {parameters, parameters.query_end_limits}; }
  Sequences<kConfig.key_ends> key_sequences() const { return {parameters, parameters.key_end_limits}; }

  int first_query() const { return kConfig.query_ends ? packed_queries.first : 0; }
  int first_key() const { return kConfig.key_ends ? packed_keys.first : 0; }
  int queries() const {
    return kConfig.query_ends ? packed_queries.count : static_cast<int>(parameters.queries);
  }
  int keys() const { return kConfig.key_ends ? packed_keys.count : static_cast<int>(parameters.keys); }
  int rows() const { return kConfig.query_ends ? queries() * group() : static_cast<int>(parameters.rows); }
  int own_lines() const { return kOwnsKeys ? keys() : rows(); }
  // It is a sequence's spare tile. Bad ends may also put it before the first.
  bool is_idle() const {
    return kOwnEnds && (tile < 0 || s64{tile} * parameters.tile_lines.value >= own_lines());
  }

  int group() const { return kConfig.is_grouped ? static_cast<int>(parameters.group.value) : 1; }
  int query_of(int row) const { return kConfig.is_grouped ? divide(row, parameters.group) : row; }
  int member_of(int row) const { return row - query_of(row) * group(); }
  int position_of(int row) const { return query_of(row) + shift; }

  // Both keep within the lines that exist.
  Sight keys_seen_by(int row) const {
    const int position = position_of(smaller(row, rows() - 1));
    return {kConfig.has_left ? clamp<int>(position - parameters.left, 0, length) : 0,
            kConfig.has_right ? clamp<int>(position + parameters.right + 1, 0, length) : length};
  }
  Sight rows_seeing(int key) const {
    if (key >= length) return {rows(), rows()};
    const int query = key - shift;
    return {kConfig.has_right ? clamp<int>(query - parameters.right, 0, queries()) * group() : 0,
            kConfig.has_left ? clamp<int>(query + parameters.left + 1, 0, queries()) * group() : rows()};
  }
  Sight sight_of(int own) const { return kOwnsKeys ? rows_seeing(own) : keys_seen_by(own); }

  template <Tensor kTensor>
  Index stride(int axis) const {
    return parameters.loop.strides[kTensor.number][axis];
  }
  // The pair's part of a tensor whose lines are keys or rows, and a line's place in that.
  template <Tensor kTensor, bool kOfKeys>
  TypeOf<kTensor.type>* lines() const {
    return parameters.loop.address<kTensor>() +
           ((kOfKeys && kConfig.page_table ? 0 : batch) * stride<kTensor>(0) +
            key_head * (kOfKeys ? 1 : group()) * stride<kTensor>(1) +
            (kOfKeys ? first_key() : first_query()) * stride<kTensor>(2));
  }
  template <Tensor kTensor, bool kOfKeys>
  Index offset_of_line(int line) const {
    if constexpr (kOfKeys && kConfig.page_table) {
      const PagedKey key = locate(line);
      return key.page * stride<kTensor>(0) + key.line * stride<kTensor>(2);
    }
    if (kOfKeys) return line * stride<kTensor>(2);
    return member_of(line) * stride<kTensor>(1) + query_of(line) * stride<kTensor>(2);
  }
  template <Tensor kTensor, bool kOfKeys>
  TypeOf<kTensor.type>* line(int number) const {
    return lines<kTensor, kOfKeys>() + offset_of_line<kTensor, kOfKeys>(number);
  }

  struct PagedKey {
    int page;
    int line;
  };
  // An entry that is out of range stands for the last page.
  PagedKey locate(int key) const {
    const int line = take_remainder(key, parameters.page_size);
    const auto page = static_cast<u32>(page_entry(key));
    return {static_cast<int>(smaller(page, static_cast<u32>(parameters.page_limits.highest.value))), line};
  }
  s64 page_entry(int entry) const {
    return parameters.loop.address<kConfig.page_table>()[batch * stride<kConfig.page_table>(0) +
                                                         entry * stride<kConfig.page_table>(1)];
  }
  // Reports bad entries for the keys that the tile sees. A warp of each split takes a share.
  void check_pages() const {
    if constexpr (kConfig.page_table) {
      const int first = tile * static_cast<int>(parameters.tile_lines);
      const int begin = keys_seen_by(first).begin;
      const int end = keys_seen_by(first + static_cast<int>(parameters.tile_lines) - 1).end;
      const int last = begin < end ? divide(end - 1, parameters.page_size) : -1;
#pragma unroll 1
      for (int entry = divide(begin, parameters.page_size) + split * kWarp + threadIdx.x % kWarp;
           entry <= last; entry += static_cast<int>(parameters.partials) * kWarp)
        is_in_range(page_entry(entry), parameters.page_limits, parameters.loop.address<kConfig.bad_index>());
    }
  }

  // Among the rows of all pairs, for the scratchpad.
  s64 first_row() const {
    const s64 pair = (kConfig.query_ends ? 0 : batch) * parameters.key_heads + key_head;
    return pair * parameters.rows.value + first_query() * group();
  }
  RowStatistics* statistics() const {
    return parameters.loop.address<kConfig.statistics, RowStatistics>() + first_row();
  }
};

// What the attention kernels share. For each pair of a batch entry and a key head, the queries of the group's
// heads make one list of rows: row r is query r / group of member r % group.
#pragma once

#include "expression/epilogue.cuh"
#include "ptx/warp.cuh"

using Mask = TypeOf<kConfig.mask.type>;
inline constexpr Pass kPass = kConfig.pass;
inline constexpr bool kOwnsKeys = owns_keys(kPass);
inline constexpr bool kNeedsDiffScores = needs_diff_scores(kPass);
inline constexpr bool kAddsMask = kConfig.mask && !kSame<Mask, boolean>;

constexpr T kLog2e = static_cast<T>(1.4426950408889634);
inline constexpr T kScoreUnit = kConfig.is_base_two ? kLog2e : 1;  // a score is its natural value times this

inline T minus_infinity() { return -bits_as<f32>(0x7f800000); }

template <class Real>
Real weight_of(Real score, Real offset) {
  if constexpr (kSame<Real, f64>) {
    return exp(score - offset);
  } else {
    return quick_exp2(kConfig.is_base_two ? score - offset : (score - offset) * kLog2e);
  }
}

// A row that sees no key yet keeps weights of 0.
inline T offset_for(T maximum) { return maximum == minus_infinity() ? 0 : maximum; }

// For a row of the gradient, in the scratchpad. The offset is in the scores' unit.
struct alignas(2 * sizeof(T)) RowStatistics {
  T offset;
  T delta;
};

// A split's softmax over its keys, for one row. The weighted values follow.
struct alignas(4 * sizeof(T)) Partial {
  T maximum;
  T sum;

  T* values() { return reinterpret_cast<T*>(this + 1); }
};

template <class Type>
Packed<Type, kWidth> rounded_run(const T* results) {
  return Packed<Type, kWidth>::rounded(*reinterpret_cast<const T(*)[kWidth]>(results));
}

struct TaskPlace {
  Index pair;
  Index batch;
  Index key_head;
  int tile;
  int split;
  int chunk;
  int length;  // of the keys, at run time
  int shift;   // query i sees the keys up to i + shift
};

// A tile of own lines, and its walk. Most kernels have a block for each.
struct Task : TaskPlace {
  const Parameters& parameters;

  Task(const Parameters& parameters, const TaskPlace& place) : TaskPlace(place), parameters(parameters) {}
  Task(const Parameters& parameters, Index number = blockIdx.x) : parameters(parameters) {
    const auto [at] = Coordinates<5>::of(number, parameters.grid);
    pair = at[0] * parameters.grid[2] + at[2];
    batch = pair;
    key_head = take_remainder(batch, parameters.key_heads);
    // The longest causal walks start first.
    tile = static_cast<int>(kOwnsKeys ? at[1] : parameters.grid[1].value - 1 - at[1]);
    split = static_cast<int>(at[3]);
    chunk = static_cast<int>(at[4]);
    length = parameters.keys;
    if constexpr (kConfig.key_lengths)
      length = static_cast<int>(clamp<s64>(
          parameters.loop.address<kConfig.key_lengths>()[batch * stride<kConfig.key_lengths>(0)], 0, length));
    shift = kConfig.is_bottom_right ? length - static_cast<int>(parameters.queries) : 0;
  }

  int rows() const { return parameters.rows; }
  int own_lines() const { return kOwnsKeys ? static_cast<int>(parameters.keys) : rows(); }
  int group() const { return kConfig.is_grouped ? static_cast<int>(parameters.group.value) : 1; }
  int splits() const { return parameters.partials; }
  int query_of(int row) const {
    return kConfig.is_grouped ? static_cast<int>(divide(Index{row}, parameters.group)) : row;
  }
  int member_of(int row) const { return row - query_of(row) * group(); }

  // Both keep within the lines that exist.
  int keys_seen_by(int row) const {
    if (!kConfig.is_causal) return length;
    const int end = query_of(row) + shift + 1;
    return kConfig.is_bottom_right ? clamp(end, 0, length) : smaller(end, length);
  }
  int first_row_seeing(int key) const {
    if (key >= length) return rows();
    return !kConfig.is_causal ? 0 : clamp(key - shift, 0, static_cast<int>(parameters.queries)) * group();
  }

  template <Tensor kTensor>
  Index stride(int axis) const {
    return parameters.loop.strides[kTensor.number][axis];
  }
  // The pair's part of a tensor whose lines are keys or rows, and a line's place in that.
  template <Tensor kTensor, bool kOfKeys>
  TypeOf<kTensor.type>* lines() const {
    return parameters.loop.address<kTensor>() +
           (batch * stride<kTensor>(0) + key_head * (kOfKeys ? 1 : group()) * stride<kTensor>(1));
  }
  template <Tensor kTensor, bool kOfKeys>
  Index offset_of_line(int line) const {
    if (kOfKeys) return line * stride<kTensor>(2);
    return member_of(line) * stride<kTensor>(1) + query_of(line) * stride<kTensor>(2);
  }
  template <Tensor kTensor, bool kOfKeys>
  TypeOf<kTensor.type>* line(int number) const {
    return lines<kTensor, kOfKeys>() + offset_of_line<kTensor, kOfKeys>(number);
  }

  // The lines from `begin` to `end` that a block walks in steps. Those before `edge_before` and from
  // `edge_from` on are hidden from some of its own.
  struct Walk {
    int begin;
    int end;
    int edge_before;
    int edge_from;

    bool crosses_edge(int first, int step) const { return first < edge_before || first + step > edge_from; }
  };
  // A walk over keys may start `lead` lines before the first.
  Walk walk(int tile_lines, int step, int lead = 0) const {
    const int first = tile * tile_lines;
    if (kOwnsKeys) return {first_row_seeing(first), rows(), first_row_seeing(first + tile_lines - 1), rows()};
    const int end = keys_seen_by(smaller(first + tile_lines, rows()) - 1);
    const int share =
        !kConfig.partials ? lead + end : ((lead + end + step - 1) / step + splits() - 1) / splits() * step;
    const int begin = split * share - lead;
    return {begin, clamp(begin + share, 0, end), 0, keys_seen_by(first)};
  }

  // The walked lines that an own line meets are those from `begin` to `end`.
  struct Sight {
    int begin;
    int end;

    bool has(int line) const { return (!(kOwnsKeys || kConfig.key_lengths) || line >= begin) && line < end; }
  };
  Sight sight_of(int own) const {
    if (kOwnsKeys) return {first_row_seeing(own), rows()};
    return {0, !kConfig.mask || own < rows() ? keys_seen_by(own) : 0};
  }

  // Never fused with a later subtraction, which would see a value other than the one that was compared.
  T scaled(T product) const { return binary_mul(product, constant<T>(parameters.score_scale)); }
  static T masked(T score, Mask mask) {
    return kAddsMask ? score + to<T>(mask) : to<T>(mask) != 0 ? score : minus_infinity();
  }
  // The mask is only read where the two lines meet.
  T score(T product, int own, int walked, bool meet) const {
    const T plain = scaled(product);
    if (!meet) return minus_infinity();
    if constexpr (kConfig.mask) {
      const Mask* of_row = line<kConfig.mask, false>(kOwnsKeys ? walked : own);
      return masked(plain, of_row[(kOwnsKeys ? own : walked) * stride<kConfig.mask>(3)]);
    }
    return plain;
  }

  RowStatistics* statistics() const {
    return parameters.loop.address<kConfig.statistics, RowStatistics>() + s64{pair} * rows();
  }

  Partial& partial(int row, int of_split) const {
    const s64 length = partial_length(parameters.value_depth.value);
    return *reinterpret_cast<Partial*>(parameters.loop.address<kConfig.partials, T>() +
                                       ((s64{pair} * rows() + row) * splits() + of_split) * length);
  }

  // Records a row's softmax. Gives the scale for its weighted values; with 0 they count for nothing.
  T close_row(int row, T maximum, T sum, bool writes, bool is_partial = bool(kConfig.partials)) const {
    if (writes && row < rows() && chunk == 0) {
      if (is_partial) {
        partial(row, split).maximum = maximum;
        partial(row, split).sum = sum;
      } else if constexpr (kConfig.log_sum_exp) {
        *line<kConfig.log_sum_exp, false>(row) =
            to<TypeOf<kConfig.log_sum_exp.type>>(maximum * (1 / kScoreUnit) + log(sum));
      }
    }
    return is_partial ? 1 : sum == 0 ? 0 : kSame<T, f32> ? quick_reciprocal(static_cast<f32>(sum)) : 1 / sum;
  }

  Place place_of(int own, int column) const {
    return {{batch, kOwnsKeys ? key_head : key_head * group() + member_of(own),
             kOwnsKeys ? own : query_of(own), column}};
  }

  // Runs the epilogue on kWidth results of one own line.
  void finish_results(int own, int column, const T* results) const {
    const Loop& loop = parameters.loop;
    const Run run{.place = place_of(own, column), .valid = valid_in_run(loop.row_length - column)};
    finish_run(loop, run, [&](int element) { return results[element]; });
  }

  // Takes kWidth results, which may lie outside the tensor, to the epilogue or to the split's partial sums.
  void deliver(int own, int column, const T* results) const {
    if (own >= own_lines() || column >= parameters.loop.row_length.value) return;
    if constexpr (!kConfig.partials) {
      finish_results(own, column, results);
    } else {
      rounded_run<T>(results).store(partial(own, split).values() + column, kWidth);
    }
  }

  // Keys past the length get 0, whatever the rows hold.
  T gradient_scale(int own, bool is_scaled) const {
    return kOwnsKeys && own >= length ? 0 : is_scaled ? constant<T>(parameters.scale) : 1;
  }
};

inline T scaled_or_zero(T value, T scale) { return scale == 0 ? 0 : value * scale; }

#include <cstring>
#include <utility>

#include "cpu/attention/candidates.hpp"
#include "cpu/attention/products.hpp"
#include "cpu/attention/results.hpp"
#include "cpu/attention/specials.hpp"

namespace fuseprim::impl::cpu::attention {
namespace {

constexpr int64_t kDecodeKeys = 64;
constexpr int64_t kStepValues = 256;
constexpr int64_t kLeastSliceKeys = 256;
constexpr int64_t kSlicesPerThread = 4;
// Smaller pages are copied together, since each would take a product of its own.
constexpr int64_t kLeastPageInPlace = 8;

// Gives keys or values in as few pieces as lie in place, or else as one copy.
class Pieces {
 public:
  Pieces(const Attention& problem, const View& view, int64_t depth, DataType type, int64_t pitch,
         Buffers& buffers)
      : reader(problem, view, {kDecodeKeys, depth}, type, pitch),
        is_padded_(pitch != depth),
        stays_(reader.suits_in_place() && !is_padded_ &&
               (!problem.pages || problem.pages->size >= kLeastPageInPlace)),
        copy_(buffers.add(stays_ ? 0 : kDecodeKeys, pitch, 1, size_of(type))) {}

  void prepare(char* own) const {
    if (is_padded_) std::memset(copy_.in(own), 0, copy_.bytes);
  }

  // Calls visit(first key, lines) for each.
  template <class Visit>
  void for_each(Slots slots, const Pair& pair, KeyRange keys, char* own, const Visit& visit) const {
    if (!stays_) return visit(keys.begin, reader.copy(slots, pair, keys, copy_.in(own)));
    for (KeyRange run{}; !keys.is_empty(); keys.begin = run.end) {
      run = reader.first_run(keys);
      visit(run.begin, reader.in_place(slots, pair, run));
    }
  }

  const KeyReader reader;

 private:
  bool is_padded_;
  bool stays_;
  Buffer<char> copy_;
};

// Brings the lines of a tile into the cache, a few at a time.
class Prefetcher {
 public:
  Prefetcher(const KeyReader& reader, Slots slots, const Pair& pair, KeyRange keys)
      : bytes_(reader.line_bytes()), count_(keys.size()) {
    reader.locate(slots, pair, keys, lines_.data());
  }

  void fetch(int64_t lines) {
    const int64_t count = std::min(lines, count_ - done_);
    if (count == 0) return;
    const char* const* const first = &lines_[done_];
    done_ += count;
    // On Zen 5 one loop over adjacent lines saves up to a quarter of the whole time.
    if (first[count - 1] - first[0] == (count - 1) * bytes_) return fetch_bytes(first[0], count * bytes_);
    for (int64_t line = 0; line < count; ++line) fetch_bytes(first[line], bytes_);
  }

 private:
  static void fetch_bytes(const char* first, int64_t bytes) {
    for (int64_t byte = 0; byte < bytes; byte += kCacheLine) __builtin_prefetch(first + byte, 0, 2);
  }

  std::array<const char*, kDecodeKeys> lines_;
  int64_t bytes_;
  int64_t count_;
  int64_t done_ = 0;
};

// For too few rows to fill a vector: lanes run along the keys, which stream from memory once for all the
// heads of their group. Threads take slices of the keys of a pair that is too large a part of the work.
template <class T>
class Decode {
 public:
  Decode(Plan& plan, const AttentionProblem& problem)
      : problem_(problem),
        rows_(std::min(problem.group() * problem.queries, kMostDecodeRows)),
        pitch_(round_up(problem.value_depth, kGroup)),
        threads_(threads_of(plan)),
        team_(team_for(threads_, problem, problem.depth + problem.value_depth,
                       ceil_div(problem.keys, kLeastSliceKeys))),
        types_(choose_types()),
        scorer_(problem, Lanes::keys, kDecodeKeys, buffers_),
        query_reader_(problem, problem.query, problem.depth, types_.a, {problem.depth, 1}),
        keys_(problem, problem.key, problem.depth, types_.b, problem.depth, buffers_),
        values_(problem, problem.value, problem.value_depth, kTypeOf<T>, pitch_, buffers_),
        writer_(problem, {pitch_, 1}),
        queries_(buffers_.add(problem.depth, rows_, 1, size_of(types_.a))),
        finite_values_(buffers_.add(kDecodeKeys, pitch_, 1, sizeof(T))),
        partial_(partials_.add<T>(pitch_ + 2, rows_)) {
    if (kTypeOf<T> == fuseprim_f32 && converting_ != nullptr && pitch_ == problem.value_depth) {
      stored_values_.emplace(problem, problem.value, pitch_, problem.value.type, pitch_, buffers_);
    }
    buffers_.reserve(plan, team_);
    partials_.reserve(plan, team_ == 1 ? 1 : team_ + 2 * kSlicesPerThread * team_);
  }

  std::string description() const {
    return text("attention in ", kDomainOf<T>, ", up to ", rows_, " rows for each key head",
                team_ == 1 ? "" : ", long keys in slices", ", with the epilogue");
  }

  void run(Slots slots) const {
    Schedule schedule(problem_.key_heads);
    const int64_t slices = fill(slots, schedule);
    schedule.run(threads_, team_, [&](int thread, const Task& task) {
      const Panel panel = panel_of(task.pair);
      const Partial partial = partial_at(slots, task.parts == 1 ? thread : team_ + task.number);
      attend(slots, panel, slice_of(task), buffers_.set(slots, thread), partial);
      if (task.parts == 1) finish(slots, panel, partial);
    });
    const int mergers = std::min(team_, Threads::worth(16.0 * static_cast<double>(slices * rows_ * pitch_)));
    threads_.deal(mergers, slices, [&](int /*thread*/, int64_t number) {
      const Task task = schedule.at(number);
      if (task.part != 0) return;
      const Panel panel = panel_of(task.pair);
      const Partial total = partial_at(slots, team_ + number);
      for (int64_t part = 1; part < task.parts; ++part)
        merge(panel.rows(), partial_at(slots, team_ + number + part), total);
      finish(slots, panel, total);
    });
  }

 private:
  // A running softmax over some keys, for each row.
  struct Partial {
    T* results;
    T* maxima;
    T* sums;
  };

  // Keys are read as they are if a kernel takes that. Converting them again for each few rows would not pay.
  ProductTypes choose_types() const {
    const DataType key = problem_.key.type;
    if (key == fuseprim_bf16 && may_multiply_bf16(problem_, kDomainOf<T>)) return {key, key, kTypeOf<T>};
    const ProductTypes mixed{kTypeOf<T>, key, kTypeOf<T>};
    return rows_ <= 6 && inner_kernel(mixed) != nullptr ? mixed
                                                        : ProductTypes{kTypeOf<T>, kTypeOf<T>, kTypeOf<T>};
  }

  // Gives how many of the first tasks are slices. Each of those has over half of a share.
  int64_t fill(Slots slots, Schedule& schedule) const {
    std::vector<Sequence> sequences = sequences_of(problem_, slots);
    std::erase_if(sequences, [&](const Sequence& each) {
      return each.queries == 0 || problem_.group() * each.queries > rows_;
    });
    const auto keys_of = [](const Sequence& sequence) { return sequence.seen().size(); };
    sort_longest_first(sequences, keys_of);
    int64_t all_keys = 0;
    for (const Sequence& sequence : sequences)
      all_keys += sequence.entries * problem_.key_heads * keys_of(sequence);
    const int64_t share =
        std::max(kLeastSliceKeys, ceil_div(all_keys, team_ == 1 ? 1 : kSlicesPerThread * team_));
    int64_t slices = 0;
    for (const Sequence& sequence : sequences) {
      const int64_t parts = std::max<int64_t>(ceil_div(keys_of(sequence), share), 1);
      schedule.add(sequence, parts);
      if (parts > 1) slices = schedule.size();
    }
    return slices;
  }

  Panel panel_of(const Pair& pair) const {
    return Panels(problem_.group(), pair.queries, kDomainOf<T>).at(pair, 0);
  }

  static KeyRange slice_of(const Task& task) {
    KeyRange keys = task.pair.seen();
    keys.begin -= keys.begin % kWordKeys;
    const int64_t share = round_up(ceil_div(keys.size(), task.parts), kDecodeKeys);
    return keys.within({keys.begin + task.part * share, keys.begin + (task.part + 1) * share});
  }

  Partial partial_at(Slots slots, int64_t number) const {
    T* const first = partial_.in(partials_.set(slots, number));
    return {first, first + rows_ * pitch_, first + rows_ * (pitch_ + 1)};
  }

  void attend(Slots slots, const Panel& panel, KeyRange slice, char* own, const Partial& partial) const {
    std::memset(partial.results, 0, partial_.bytes);
    std::fill_n(partial.maxima, rows_, kHidden<T>);
    values_.prepare(own);
    query_reader_.run(slots, panel, 0, problem_.depth, queries_.in(own));
    const auto tile_at = [&](int64_t first) {
      return scorer_.tile_of(slots, panel, slice.within({first, first + kDecodeKeys}));
    };
    Tile next = tile_at(slice.begin);
    for (int64_t first = slice.begin; first < slice.end; first += kDecodeKeys) {
      const Tile tile = std::exchange(next, tile_at(first + kDecodeKeys));
      if (tile.is_empty()) continue;
      const Block<T> scores = scorer_.block_of(panel, tile, own);
      multiply_keys(slots, panel.pair, tile, next, scores, own);
      std::array<T, kMostDecodeRows> maxima;
      std::copy_n(partial.maxima, scores.lines, maxima.begin());
      scorer_.score(slots, panel, tile, own, maxima.data());
      for (int64_t row = 0; row < scores.lines; ++row) raise(partial, row, maxima[row]);
      scorer_.kernels.exponentiate(scores, partial.maxima, partial.sums);
      add_values(slots, panel.pair, tile,
                 scorer_.thin(scores, scorer_.thinning_of(slots, panel, tile, own), own), partial.results,
                 own);
    }
  }

  void multiply_keys(Slots slots, const Pair& pair, const Tile& tile, const Tile& next,
                     const Block<T>& scores, char* own) const {
    const int64_t depth = problem_.depth;
    const int64_t step = round_up(ceil_div(kStepValues * size_of(kTypeOf<T>) / size_of(types_.b), depth), 4);
    // Keys and values take turns, so each would leave the memory idle for the other.
    Prefetcher values(values_.reader, slots, pair, tile);
    Prefetcher next_keys(keys_.reader, slots, pair, next);
    keys_.for_each(slots, pair, tile, own, [&](int64_t first, const Matrix& keys) {
      for (int64_t done = 0; done < keys.lines; done += step) {
        const Matrix some = keys.slice(done, std::min(step, keys.lines - done));
        values.fetch(some.lines);
        next_keys.fetch(some.lines);
        inner_({queries_.in(own), depth, 1, some.data, some.pitch,
                scores.values + (first + done - tile.begin), scores.pitch, scores.lines, some.lines, depth,
                false});
      }
    });
  }

  void add_values(Slots slots, const Pair& pair, const Tile& tile, const Scorer<T>::Factors& factors,
                  T* results, char* own) const {
    const Block<T>& block = factors.block;
    // Only converted values are searched for hidden NaNs.
    const bool converts_first = tile.hides || !stored_values_;
    const Multiply multiply = converts_first ? outer_ : converting_;
    (converts_first ? values_ : *stored_values_)
        .for_each(slots, pair, tile, own, [&](int64_t first, Matrix values) {
          const int64_t at = first - tile.begin;
          values.columns = pitch_;
          const bool guards = tile.hides && has_specials(values);
          const Matrix b = guards ? finite_copy(values, finite_values_.in(own), pitch_) : values;
          multiply({block.values + at, block.pitch, 1, b.data, b.pitch, results, pitch_, block.lines, pitch_,
                    b.lines, true});
          if (guards)
            add_specials<T>(values, {block.values + at,
                                     factors.weights + at,
                                     {block.pitch, 1},
                                     block.lines,
                                     results,
                                     {pitch_, 1}});
        });
  }

  // Makes a row's sums relative to a higher maximum.
  void raise(const Partial& partial, int64_t row, T maximum) const {
    if (maximum <= partial.maxima[row]) return;
    const T earlier = std::exchange(partial.maxima[row], maximum);
    if (earlier == kHidden<T>) return;
    const T operand = std::exp(earlier - maximum);
    partial.sums[row] *= operand;
    scorer_.kernels.multiply({partial.results + row * pitch_, 1, pitch_, pitch_}, &operand);
  }

  void merge(int64_t rows, const Partial& slice, const Partial& total) const {
    for (int64_t row = 0; row < rows; ++row) {
      raise(total, row, slice.maxima[row]);
      raise(slice, row, total.maxima[row]);
      total.sums[row] += slice.sums[row];
    }
    for (int64_t index = 0; index < rows * pitch_; ++index) total.results[index] += slice.results[index];
  }

  void finish(Slots slots, const Panel& panel, const Partial& partial) const {
    writer_.run(slots, scorer_, panel, {partial.results, panel.rows(), pitch_, pitch_}, partial.maxima,
                partial.sums);
  }

  Attention problem_;
  int64_t rows_;   // at most
  int64_t pitch_;  // of the results
  Threads threads_;
  int team_;
  ProductTypes types_;  // of queries, keys and scores
  Multiply inner_ = inner_kernel(types_);
  Multiply outer_ = product_kernels(kTypeOf<T>).outer;
  Multiply converting_ = converting_kernel(problem_.value.type);
  Buffers buffers_;   // of one thread
  Buffers partials_;  // of each thread, and then of each slice
  Scorer<T> scorer_;
  PanelReader query_reader_;
  Pieces keys_;
  Pieces values_;
  std::optional<Pieces> stored_values_;  // for `converting_`
  ResultWriter<T> writer_;
  Buffer<char> queries_;
  Buffer<char> finite_values_;
  Buffer<T> partial_;
};

}  // namespace

void add_decode(Plan& plan, const AttentionProblem& problem) { add_in_domain<Decode>(plan, problem); }

}  // namespace fuseprim::impl::cpu::attention

#include "cpu/indexed/sums.hpp"

#include <cstring>

namespace fuseprim::impl::cpu::indexed {
namespace {

template <class T>
void add_values(const char* terms, char* sums, int64_t bytes) {
  const auto* from = reinterpret_cast<const T*>(terms);
  auto* to = reinterpret_cast<T*>(sums);
  if (bytes == sizeof(T)) {
    *to += *from;
    return;
  }
  for (int64_t each = 0; each < bytes / int64_t{sizeof(T)}; ++each) to[each] += from[each];
}

}  // namespace

// The sums of one block, on one thread. Updates that need converting wait until they fill a block of their
// own.
class Summer::Block {
 public:
  Block(const Summer& summer, Slots slots, int64_t rows, const Columns& columns, char* buffer)
      : summer_(summer),
        slots_(slots),
        columns_(columns),
        buffer_(buffer),
        pitch_(summer.block_.columns * size_of(summer.sums_.type)),
        bytes_(columns.count * size_of(summer.sums_.type)),
        waiting_(reinterpret_cast<Row*>(buffer + summer.waiting_.offset)) {
    std::memset(sums_of(0), 0, rows * pitch_);
  }

  void add_entries(const Segment& segment, int64_t begin, int64_t end) {
    const auto* entries = reinterpret_cast<const Entry*>(scratchpad_at(slots_, summer_.sorted_));
    if (!summer_.convert_) return add_in_place(entries, segment, begin, end);
    for (; begin < end; ++begin) {
      if (count_ == summer_.block_.rows) finish();
      // Updates do not move with the index, so that field is free for the row.
      waiting_[count_++] = {segment.batch, segment.row, entries[begin].position};
    }
  }

  void add_partial(int64_t row, int64_t chunk) {
    summer_.add_(summer_.partial_at(slots_, chunk, columns_), sums_of(row), bytes_);
  }

  void finish() {
    if (count_ == 0) return;
    summer_.convert_->run(slots_, std::span(waiting_, count_), columns_, buffer_);
    const char* terms = buffer_ + summer_.terms_.offset;
    for (int64_t row = 0; row < count_; ++row)
      summer_.add_(terms + row * pitch_, sums_of(waiting_[row].index), bytes_);
    count_ = 0;
  }

  char* sums_of(int64_t row) const { return buffer_ + summer_.sums_.offset + row * pitch_; }
  int64_t bytes() const { return bytes_; }

 private:
  void add_in_place(const Entry* entries, const Segment& segment, int64_t begin, int64_t end) const {
    const RowFinder& updates = summer_.updates_;
    const char* first = updates.address(slots_, columns_);
    const int64_t last = (segment.batch + 1) * summer_.list_length_ - 1;
    const auto offset_of = [&](int64_t entry) {
      return updates.offset({segment.batch, 0, entries[entry].position});
    };
    for (; begin < end; ++begin) {
      // The kernel fetches the row that lies a pitch on.
      const int64_t offset = offset_of(begin);
      const int64_t pitch =
          (offset_of(std::min(begin + summer_.rows_ahead_, last)) - offset) / summer_.update_size_;
      summer_.add_in_place_(first + offset, pitch, 1, columns_.count, sums_of(segment.row));
    }
  }

  const Summer& summer_;
  Slots slots_;
  Columns columns_;
  char* buffer_;
  int64_t pitch_;
  int64_t bytes_;
  Row* waiting_;
  int64_t count_ = 0;
};

Summer::Summer(Plan& plan, const ScatterProblem& problem, int64_t sorted, TileShape block,
               ThreadBuffers& buffers)
    : sorted_(sorted),
      list_length_(problem.list_length()),
      chunks_(list_length_ < 2 * kChunk ? 0 : problem.entries() / kChunk),
      block_(block),
      updates_(problem, problem.updates),
      update_size_(size_of(problem.updates.type)),
      rows_ahead_(ceil_div(kPrefetchBytes, block.columns * update_size_)) {
  const Domain domain = problem.epilogue.domain;
  const Operand& updates = problem.updates;
  const DataType type = type_of(domain, is_complex(updates.type));
  const Dims& dims = problem.dims();
  sums_ = buffers.reserve(block, type, dims.size());
  waiting_ = buffers.reserve({block.rows, sizeof(Row)}, fuseprim_u8);
  partials_ = plan.scratchpad().reserve({chunks_, problem.slice_elements() / dims.back(), dims.back()}, type);
  add_ = domain == Domain::f32   ? &add_values<float>
         : domain == Domain::f64 ? &add_values<double>
                                 : &add_values<uint64_t>;
  if (!updates.scales && !updates.zero_point && updates.strides.back() == 1 && block.columns >= kGroup &&
      (updates.type == type_of(domain) || storage_of(updates.type, domain) != Storage::plain)) {
    add_in_place_ = fold_kernels(updates.type, Fold::sum).down_columns;
  } else {
    terms_ = buffers.reserve(block, type, dims.size());
    convert_ =
        std::make_unique<RowsMap>(problem, reading(Map(dims, terms_, domain), updates), block, buffers);
  }
}

char* Summer::partial_at(Slots slots, int64_t chunk, const Columns& columns) const {
  const int64_t element = chunk * partials_.strides[0] + columns.line * partials_.strides[1] + columns.first;
  return partials_.address(slots) + element * size_of(partials_.type);
}

void Summer::sum_chunk(Slots slots, int64_t chunk, const Columns& columns, char* buffer) const {
  const auto* entries = reinterpret_cast<const Entry*>(scratchpad_at(slots, sorted_));
  const Segment segment{chunk * kChunk / list_length_, chunk * kChunk, (chunk + 1) * kChunk, 0};
  if (segment.end > (segment.batch + 1) * list_length_ ||
      entries[segment.begin].index != entries[segment.end - 1].index)
    return;
  Block block(*this, slots, 1, columns, buffer);
  block.add_entries(segment, segment.begin, segment.end);
  block.finish();
  std::memcpy(partial_at(slots, chunk, columns), block.sums_of(0), block.bytes());
}

void Summer::sum(Slots slots, std::span<const Segment> segments, int64_t rows, const Columns& columns,
                 char* buffer) const {
  Block block(*this, slots, rows, columns, buffer);
  for (const Segment& segment : segments) {
    int64_t entry = segment.begin;
    if (chunks_ != 0 && segment.end - entry >= kChunk) {
      entry = round_up(entry, kChunk);
      block.add_entries(segment, segment.begin, entry);
      for (; entry + kChunk <= segment.end; entry += kChunk) block.add_partial(segment.row, entry / kChunk);
    }
    block.add_entries(segment, entry, segment.end);
  }
  block.finish();
}

}  // namespace fuseprim::impl::cpu::indexed

#include <bit>
#include <cstring>

#include "common/candidate.hpp"
#include "common/problems/lines.hpp"
#include "common/problems/top_k.hpp"
#include "cpu/expression/map.hpp"
#include "cpu/runtime/indexing.hpp"
#include "cpu/top_k/kernels.hpp"

namespace fuseprim::impl::cpu {
namespace {

constexpr int64_t kBlockValues = 4096;
constexpr int64_t kLongestPiece = 1024;

template <class Word>
void gather(const char* line, int64_t stride, std::span<const int64_t> positions, char* values) {
  for (const int64_t position : positions) {
    std::memcpy(values, line + position * stride * int64_t{sizeof(Word)}, sizeof(Word));
    values += sizeof(Word);
  }
}

// The loop ends in [lines, axis]. A task takes a band of neighbouring lines, piece by piece, with a shortlist
// for each. Bands of several lines read and finish together, which pays where lines are short or interleave.
class TopK {
 public:
  TopK(const TopKProblem& problem, Plan& plan)
      : problem_(problem),
        domain_(exact_domain(problem.src.type)),
        size_(size_of(type_of(domain_))),
        kernels_(top_k_kernels(domain_)),
        threads_(threads_of(plan)),
        finish_(problem.epilogue.reading(
            {.slot = kBlockSlot, .type = problem.src.type, .strides = {problem.k(), 1}})) {
    const Dims& dims = problem.epilogue.dims;
    const View& src = problem.src;
    const int64_t k = problem.k();
    const double work =
        static_cast<double>(line_count(dims)) * static_cast<double>(4 * problem.length + 200 * k);
    wanted_threads_ = threads_.planned_for(work);
    const bool interleaves = std::abs(src.strides.from_end(1)) < std::abs(src.strides.back());
    const int64_t together = interleaves && k <= kBlockValues / kGroup ? kGroup : 1;
    piece_ = std::min({problem.length, kLongestPiece, kBlockValues / together});
    band_ = std::min({piece_ < problem.length ? together : kBlockValues / piece_, dims.from_end(1),
                      ceil_div(line_count(dims), wanted_threads_)});
    bands_ = dims.first(dims.size() - 1);
    bands_.back() = ceil_div(bands_.back(), band_);
    wanted_threads_ = static_cast<int>(std::min<int64_t>(wanted_threads_, bands_.product()));
    capacity_ = std::min(problem.length, 2 * (k + piece_) + kGroup);
    room_ = round_up(capacity_ + kGroup, kGroup);
    // Lines of one piece take turns with one shortlist.
    lists_ = piece_ < problem.length ? band_ : 1;
    thread_bytes_ = lists_ * 2 * room_ * (size_ + 8);
    offset_ = plan.scratchpad().reserve(wanted_threads_ * thread_bytes_);

    if (src.type != type_of(domain_) || src.strides.back() != 1) {
      reader_.emplace(BlockReader::Source{src.type, src.strides.from_end(1), src.strides.back()},
                      TileShape{band_, piece_}, domain_, piece_);
    }
    constexpr std::array kGathers{gather<uint8_t>, gather<uint16_t>, gather<uint32_t>, gather<uint64_t>};
    gather_ = kGathers.at(std::countr_zero(static_cast<unsigned>(size_of(src.type))));
  }

  std::string description() const {
    return text("select from bands of ", band_, " lines, in pieces of ", piece_, ", with the epilogue");
  }

  void run(Slots slots) const {
    threads_.share(wanted_threads_, bands_.product(), [&](int thread, int64_t begin, int64_t end) {
      for (int64_t band = begin; band < end; ++band) {
        Dims origin = index_at(band, bands_);
        origin.back() *= band_;
        run_band(slots, origin, scratchpad_at(slots, offset_ + thread * thread_bytes_));
      }
    });
  }

 private:
  struct alignas(kCacheLine) Buffer {
    char bytes[kBlockValues * 8];
  };

  Shortlist empty_list(char* memory) const {
    auto* const positions = reinterpret_cast<int64_t*>(memory);
    char* const keys = memory + 2 * room_ * 8;
    return {{keys, positions},
            {keys + room_ * size_, positions + room_},
            capacity_,
            problem_.k(),
            problem_.smallest};
  }

  void run_band(Slots slots, const Dims& origin, char* memory) const {
    const View& src = problem_.src;
    const int64_t lines = std::min(band_, problem_.epilogue.dims.from_end(1) - origin.back());
    const char* const first = address_at(src, slots, origin);
    Buffer converted;
    Buffer best;
    std::array<Shortlist, kGroup> lists;
    for (int64_t position = 0; position < problem_.length; position += piece_) {
      const int64_t count = std::min(piece_, problem_.length - position);
      const char* values = first + position * src.strides.back() * size_of(src.type);
      if (reader_) {
        reader_->run(values, {lines, count}, &converted);
        values = converted.bytes;
      }
      const int64_t pitch = (reader_ ? piece_ : src.strides.from_end(1)) * size_;
      for (int64_t line = 0; line < lines; ++line) {
        const int64_t own = lists_ == 1 ? 0 : line;
        if (position == 0) lists[own] = empty_list(memory + own * (thread_bytes_ / lists_));
        kernels_.offer(lists[own], values + line * pitch, count, position);
        if (position + count < problem_.length) continue;
        kernels_.sort(lists[own]);
        finish_line(slots, origin, line, lines, lists[own].held.positions, best);
      }
    }
  }

  // The band's last line runs the epilogue for all. Only a band of one line can overflow the buffer.
  void finish_line(Slots slots, const Dims& origin, int64_t line, int64_t lines, const int64_t* positions,
                   Buffer& best) const {
    const auto start_in = [&](const View& view) {
      return address_at(view, slots, origin) + line * view.strides.from_end(1) * size_of(view.type);
    };
    const int64_t k = problem_.k();
    if (const std::optional<View>& indices = problem_.indices) {
      const auto write = [&]<class Index>(Index* to) {
        const int64_t stride = indices->strides.back();
        for (int64_t rank = 0; rank < k; ++rank) to[rank * stride] = static_cast<Index>(positions[rank]);
      };
      char* const start = start_in(*indices);
      indices->type == fuseprim_s64 ? write(reinterpret_cast<int64_t*>(start))
                                    : write(reinterpret_cast<int32_t*>(start));
    }
    const View& src = problem_.src;
    for (int64_t rank = 0; rank < k; rank += kBlockValues) {
      const int64_t count = std::min(kBlockValues, k - rank);
      gather_(start_in(src), src.strides.back(), {positions + rank, static_cast<size_t>(count)},
              best.bytes + line * k * size_of(src.type));
      if (line == lines - 1) finish_.run(slots, joined(origin, {rank}), {lines, count}, &best);
    }
  }

  TopKProblem problem_;
  Domain domain_;  // that values are compared in
  int size_;
  TopKKernels kernels_;
  Threads threads_;
  BlockMap finish_;
  int wanted_threads_ = 1;
  int64_t piece_ = 0;
  int64_t band_ = 0;
  Dims bands_;  // how many along each axis
  int64_t capacity_ = 0;
  int64_t room_ = 0;   // in each array of a shortlist
  int64_t lists_ = 1;  // of a thread
  int64_t thread_bytes_ = 0;
  int64_t offset_ = 0;
  std::optional<BlockReader> reader_;  // unless the kernels can read src as it is
  decltype(&gather<uint8_t>) gather_ = nullptr;
};

void add_top_k(Plan& plan, const TopKProblem& problem) {
  const auto top_k = std::make_shared<const TopK>(problem, plan);
  plan.add(top_k->description(), top_k);
}

}  // namespace

void add_top_k_candidates(Candidates& candidates) {
  candidates.add<TopKProblem>({{"select", always(add_top_k)}});
}

}  // namespace fuseprim::impl::cpu

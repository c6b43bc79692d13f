#include <bit>
#include <cstring>

#include "cpu/expression/map.hpp"
#include "cpu/runtime/indexing.hpp"
#include "cpu/scan/kernels.hpp"

namespace fuseprim::impl::cpu {
namespace {

constexpr int64_t kBlockBytes = 16 * 1024;
constexpr int64_t kRowsAtOnce = 4;  // of a block that goes down columns, at least
constexpr int64_t kSmallPlane = 256;

// The loop ends in [lines, axis]. A task takes a band of neighbouring lines, and goes along it block by
// block. With fewer bands than threads, each is split into slices, and a first pass finds their totals.
class Scan {
 public:
  Scan(ScanProblem given, Plan& plan)
      : problem_(std::move(given)),
        size_(size_of(type_of(problem_.epilogue.domain))),
        start_(problem_.start_bits()),
        threads_(threads_of(plan)) {
    arrange();
    divide_work();
    const Domain domain = problem_.epilogue.domain;
    const auto reader_of = [&](const View& view) {
      const TileShape strides = shape_of(view.strides.from_end(1), view.strides.back());
      return BlockReader({view.type, strides.rows, strides.columns}, shape_of(band_, piece_), domain, pitch_);
    };
    const TileShape strides = shape_of(problem_.src.strides.from_end(1), problem_.src.strides.back());
    if (problem_.src.type != type_of(domain) || strides.columns != 1)
      values_.emplace(reader_of(problem_.src));
    value_pitch_ = values_ ? pitch_ : strides.rows;
    if (problem_.factors) factors_.emplace(reader_of(*problem_.factors));
    kernel_ = scan_kernel(problem_, along_rows_);

    Map epilogue = problem_.epilogue;
    if (!along_rows_) epilogue.transpose();
    finish_.emplace(epilogue.reading({.slot = kBlockSlot, .type = type_of(domain), .strides = {pitch_, 1}}));
    if (slices_ > 1) totals_offset_ = plan.scratchpad().reserve(bands_.product() * slices_ * kBlockBytes);
  }

  std::string description() const {
    return text("scan ", along_rows_ ? "along rows" : "down columns", " in ", slices_,
                slices_ == 1 ? " slice" : " slices", ", with the epilogue");
  }

  void run(Slots slots) const {
    const auto for_each_task = [&](bool finishes) {
      threads_.share(wanted_threads_, bands_.product() * slices_,
                     [&](int /*thread*/, int64_t begin, int64_t end) {
                       for (int64_t task = begin; task < end; ++task) run_slice(slots, task, finishes);
                     });
    };
    if (slices_ > 1) for_each_task(false);
    for_each_task(true);
  }

 private:
  struct alignas(kCacheLine) Buffer {
    char bytes[kBlockBytes];
  };

  void arrange() {
    Map& map = problem_.epilogue;
    const int inner = map.dims.size() - 2;
    bool prefers_rows = problem_.is_along_rows();
    if (map.dims[inner] * problem_.length() < kSmallPlane) {
      const auto longest =
          static_cast<int>(std::max_element(map.dims.begin(), map.dims.end() - 1) - map.dims.begin());
      map.swap_axes(longest, inner);
      std::swap(problem_.src.strides[longest], problem_.src.strides[inner]);
      if (problem_.factors) std::swap(problem_.factors->strides[longest], problem_.factors->strides[inner]);
    }
    // Transposing costs less than vectors that are mostly empty, or than a recurrence without any.
    const int64_t lines = map.dims[inner];
    const int64_t length = problem_.length();
    if (problem_.factors) prefers_rows = prefers_rows && lines < kGroup;
    along_rows_ = prefers_rows ? length >= kGroup || lines < length : lines < kGroup / 2 && lines < length;
  }

  void divide_work() {
    const Dims& dims = problem_.epilogue.dims;
    const int64_t lines = dims.from_end(1);
    const int64_t capacity = kBlockBytes / size_;
    const double work = static_cast<double>(dims.product()) * size_ * (problem_.factors ? 8 : 3);
    wanted_threads_ = Threads::worth(work);
    const int threads = threads_.planned_for(work);
    const int64_t planes = dims.first(dims.size() - 2).product();
    const int64_t share = ceil_div(lines, ceil_div(threads, planes));
    // Lines that are dense in memory go in long stretches, even where they are transposed.
    const bool has_dense_lines = problem_.is_along_rows();
    if (along_rows_) {
      // Lines that interleave in memory, and those of a recurrence, are best taken together.
      const int64_t together =
          has_dense_lines && !problem_.factors ? 1 : ceil_power_of_two(std::min(lines, kGroup));
      piece_ = std::min(problem_.length(), capacity / together);
      pitch_ = round_up(piece_, kGroup);
      band_ = std::min(has_dense_lines ? share : lines, capacity / pitch_);
    } else {
      const int64_t rows = std::min(problem_.length(), has_dense_lines ? capacity / kGroup : kRowsAtOnce);
      band_ =
          std::min(lines, even_piece(std::max(share, 4 * kGroup), capacity / rows / kGroup * kGroup, kGroup));
      pitch_ = round_up(band_, kGroup);
      piece_ = std::min(problem_.length(), capacity / pitch_);
    }
    bands_ = dims.first(dims.size() - 1);
    bands_.back() = ceil_div(lines, band_);
    pieces_ = ceil_div(problem_.length(), piece_);
    // A recurrence's total would not tell what becomes of its carry.
    const int64_t slices = problem_.factors ? 1 : std::max<int64_t>(threads / bands_.product(), 1);
    slice_pieces_ = ceil_div(pieces_, slices);
    slices_ = ceil_div(pieces_, slice_pieces_);
  }

  static int64_t ceil_power_of_two(int64_t value) { return std::bit_ceil<uint64_t>(value); }

  TileShape shape_of(int64_t of_lines, int64_t of_axis) const {
    return along_rows_ ? TileShape{of_lines, of_axis} : TileShape{of_axis, of_lines};
  }

  void run_slice(Slots slots, int64_t task, bool finishes) const {
    const int64_t slice = task % slices_;
    if (!finishes && slice == slices_ - 1) return;
    Dims origin = index_at(task / slices_, bands_);
    origin.back() *= band_;
    origin.push_back(0);
    const int64_t lines = std::min(band_, problem_.epilogue.dims.from_end(1) - origin.from_end(1));
    Buffer carries;
    Buffer values;
    Buffer factors;
    Buffer results;
    const int64_t padded = round_up(lines, kGroup);
    if (size_ == 4) std::fill_n(reinterpret_cast<int32_t*>(&carries), padded, static_cast<int32_t>(start_));
    if (size_ == 8) std::fill_n(reinterpret_cast<int64_t*>(&carries), padded, start_);
    auto* totals = reinterpret_cast<Buffer*>(slices_ == 1 ? nullptr : scratchpad_at(slots, totals_offset_));
    for (int64_t earlier = task - slice; finishes && earlier < task; ++earlier) {
      scan_kernel(problem_, false)({.values = &totals[earlier],
                                    .results = &results,
                                    .carries = &carries,
                                    .rows = 1,
                                    .columns = lines});
    }

    for (int64_t step = slice * slice_pieces_; step < std::min(pieces_, (slice + 1) * slice_pieces_);
         ++step) {
      origin.back() = (problem_.reverse ? pieces_ - 1 - step : step) * piece_;
      const TileShape shape = shape_of(lines, std::min(piece_, problem_.length() - origin.back()));
      const char* first = address_at(problem_.src, slots, origin);
      if (values_) values_->run(first, shape, &values);
      if (factors_) factors_->run(address_at(*problem_.factors, slots, origin), shape, &factors);
      kernel_({values_ ? values.bytes : first, &factors, &results, &carries, value_pitch_, pitch_, shape.rows,
               shape.columns, problem_.exclusive, problem_.reverse, problem_.weighs_own_value});
      if (!finishes) continue;
      Dims at = origin;
      if (!along_rows_) std::swap(at.back(), at.from_end(1));
      finish_->run(slots, at, shape, &results);
    }
    if (!finishes) std::memcpy(&totals[task], &carries, lines * size_);
  }

  ScanProblem problem_;
  int size_;
  int64_t start_;
  Threads threads_;
  int wanted_threads_ = 1;
  bool along_rows_ = false;  // the lines are the rows of a block, and not its columns
  int64_t band_ = 0;         // the lines of a block
  int64_t piece_ = 0;        // and its values of each
  int64_t pitch_ = 0;
  int64_t value_pitch_ = 0;
  Dims bands_;  // how many along each axis
  int64_t pieces_ = 0;
  int64_t slices_ = 1;
  int64_t slice_pieces_ = 0;
  int64_t totals_offset_ = 0;
  ScanKernel kernel_ = nullptr;
  std::optional<BlockReader> values_;  // unless the kernel can read src as it is
  std::optional<BlockReader> factors_;
  std::optional<BlockMap> finish_;
};

void add_scan(Plan& plan, const ScanProblem& problem) {
  const auto scan = std::make_shared<const Scan>(problem, plan);
  plan.add(scan->description(), scan);
}

}  // namespace

void add_scan_candidates(Candidates& candidates) {
  candidates.add<ScanProblem>({{"blocks", always(add_scan)}});
  candidates.add<ScanGradientProblem>({gradient_by_scans()});
}

}  // namespace fuseprim::impl::cpu

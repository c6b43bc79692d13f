#include <cstring>

#include "cpu/expression/map.hpp"
#include "cpu/kernels/scaled.hpp"
#include "cpu/runtime/indexing.hpp"
#include "cpu/scan/kernels.hpp"

namespace fuseprim::impl::cpu {
namespace {

constexpr int64_t kBlockBytes = 16 * 1024;
constexpr int64_t kRowsAtOnce = 4;         // of a block that goes down columns, at least
constexpr int64_t kScaledRowsAtOnce = 16;  // since its carries are converted one by one
constexpr int64_t kSmallPlane = 256;

// The loop ends in [lines, axis]. A task takes a band of neighbouring lines, and goes along it block by
// block. With fewer bands than threads, each is split into slices, and a first pass finds their totals.
class Scan {
 public:
  Scan(ScanProblem given, Plan& plan)
      : problem_(std::move(given)),
        type_(type_of(problem_.epilogue.domain)),
        size_(size_of(type_)),
        is_scaled_(problem_.has_scaled_totals()),
        carry_size_(is_scaled_ ? int{sizeof(Scaled)} : size_),
        start_(problem_.start_bits()),
        threads_(threads_of(plan)) {
    arrange();
    divide_work();
    kernel_ = (is_scaled_ ? scaled_scan_kernel : scan_kernel)(problem_, along_rows_);
    if (!is_scaled_) merge_ = scan_kernel(problem_, false);
    values_ = source_of(problem_.src);
    if (problem_.factors) factors_ = source_of(*problem_.factors);
    if (problem_.weights) weights_ = source_of(*problem_.weights);
    Map epilogue = problem_.epilogue;
    if (epilogue.t() != Value{} || epilogue.outputs.size() > 1 || !suits_kernel(epilogue.dst())) {
      if (!along_rows_) epilogue.transpose();
      finish_.emplace(epilogue.reading({.slot = kBlockSlot, .type = type_, .strides = {pitch(), 1}}));
    }
    if (slices_ > 1) totals_offset_ = plan.scratchpad().reserve(bands_.product() * slices_ * kBlockBytes);
  }

  std::string description() const {
    return text("scan ", along_rows_ ? "along rows" : "down columns", " in ", slices_,
                slices_ == 1 ? " slice" : " slices", ", with the epilogue");
  }

  void run(Slots slots) const {
    for (const bool finishes : {false, true}) {
      if (!finishes && slices_ == 1) continue;
      const auto run_share = [&](int /*thread*/, int64_t begin, int64_t end) {
        for (int64_t task = begin; task < end; ++task) run_slice(slots, task, finishes);
      };
      threads_.share(wanted_threads_, bands_.product() * slices_, run_share);
    }
  }

 private:
  struct alignas(kCacheLine) Buffer {
    char bytes[kBlockBytes];
  };

  struct Source {
    View view;
    std::optional<BlockReader> reader;  // unless the kernel can read it as it is
    int64_t pitch = 0;

    const void* read(Slots slots, const Dims& origin, TileShape shape, Buffer& buffer) const {
      const char* const first = address_at(view, slots, origin);
      if (!reader) return first;
      reader->run(first, shape, &buffer);
      return &buffer;
    }
  };

  TileShape shape_of(int64_t of_lines, int64_t of_axis) const {
    return along_rows_ ? TileShape{of_lines, of_axis} : TileShape{of_axis, of_lines};
  }
  TileShape strides_of(const View& view) const {
    return shape_of(view.strides.from_end(1), view.strides.back());
  }
  bool suits_kernel(const View& view) const { return view.type == type_ && strides_of(view).columns == 1; }
  int64_t pitch() const { return shape_of(band_, piece_).columns; }  // of a buffer

  Source source_of(const View& view) const {
    const auto [row, column] = strides_of(view);
    if (suits_kernel(view)) return {view, std::nullopt, row};
    return {view,
            BlockReader({view.type, row, column}, shape_of(band_, piece_), problem_.epilogue.domain, pitch()),
            pitch()};
  }

  void arrange() {
    Map& map = problem_.epilogue;
    const int inner = map.dims.size() - 2;
    has_dense_lines_ = problem_.is_along_rows();
    if (map.dims[inner] * problem_.length() < kSmallPlane) {
      const auto longest =
          static_cast<int>(std::max_element(map.dims.begin(), map.dims.end() - 1) - map.dims.begin());
      map.swap_axes(longest, inner);
      for (Dims* strides : problem_.source_strides()) std::swap((*strides)[longest], (*strides)[inner]);
    }
    // Transposing costs less than a recurrence without vectors, or than vectors that are mostly empty.
    const int64_t lines = map.dims[inner];
    along_rows_ = has_dense_lines_ ? !problem_.factors || lines < kGroup
                                   : lines < std::min(kGroup / 2, problem_.length());
  }

  void divide_work() {
    const Dims& dims = problem_.epilogue.dims;
    const int64_t lines = dims.from_end(1);
    const int64_t capacity = kBlockBytes / size_;
    const int64_t most_lines = kBlockBytes / carry_size_;
    const double work =
        static_cast<double>(dims.product()) * size_ * (problem_.factors || is_scaled_ ? 8 : 3);
    wanted_threads_ = Threads::worth(work);
    const int threads = threads_.planned_for(work);
    const int64_t share = ceil_div(lines, ceil_div(threads, dims.first(dims.size() - 2).product()));
    if (along_rows_) {
      // Lines that interleave in memory, and those of a recurrence, are best taken together.
      const int64_t together = has_dense_lines_ && !problem_.factors ? 1 : lines;
      piece_ = std::min(problem_.length(), capacity / together / kGroup * kGroup);
      band_ = std::min({has_dense_lines_ ? share : lines, capacity / piece_, most_lines});
    } else {
      const int64_t rows = std::min(problem_.length(), has_dense_lines_ ? capacity / kGroup
                                                       : is_scaled_     ? kScaledRowsAtOnce
                                                                        : kRowsAtOnce);
      const int64_t widest = std::min(capacity / rows, most_lines) / kGroup * kGroup;
      band_ = std::min(lines, even_piece(std::max(share, 4 * kGroup), widest, kGroup));
      piece_ = std::min(problem_.length(), capacity / band_);
    }
    bands_ = dims.first(dims.size() - 1);
    bands_.back() = ceil_div(lines, band_);
    pieces_ = ceil_div(problem_.length(), piece_);
    // A recurrence's total would not tell what becomes of its carry.
    const int64_t slices = problem_.factors ? 1 : std::max<int64_t>(threads / bands_.product(), 1);
    slice_pieces_ = ceil_div(pieces_, slices);
    slices_ = ceil_div(pieces_, slice_pieces_);
  }

  Buffer& totals_of(Slots slots, int64_t task) const {
    return reinterpret_cast<Buffer*>(scratchpad_at(slots, totals_offset_))[task];
  }

  void start(Buffer& carries, int64_t count) const {
    if (is_scaled_) {
      std::fill_n(reinterpret_cast<Scaled*>(&carries), count, Scaled{problem_.factors ? 0.0 : 1.0});
    } else if (size_ == 4) {
      std::fill_n(reinterpret_cast<int32_t*>(&carries), count, static_cast<int32_t>(start_));
    } else {
      std::fill_n(reinterpret_cast<int64_t*>(&carries), count, start_);
    }
  }

  void merge(const Buffer& totals, int64_t lines, Buffer& carries) const {
    if (is_scaled_) return merge_products(&totals, lines, &carries);
    Buffer unused;
    merge_({.values = &totals, .results = &unused, .carries = &carries, .rows = 1, .columns = lines});
  }

  void run_slice(Slots slots, int64_t task, bool finishes) const {
    const int64_t slice = task % slices_;
    if (!finishes && slice == slices_ - 1) return;
    Dims origin = index_at(task / slices_, bands_);
    origin.back() *= band_;
    const int64_t lines = std::min(band_, problem_.epilogue.dims.from_end(1) - origin.back());
    origin.push_back(0);
    Buffer carries;
    start(carries, round_up(lines, kGroup));
    for (int64_t earlier = task - slice; finishes && earlier < task; ++earlier)
      merge(totals_of(slots, earlier), lines, carries);
    const int64_t end = std::min(pieces_, (slice + 1) * slice_pieces_);
    for (int64_t step = slice * slice_pieces_; step < end; ++step) {
      origin.back() = (problem_.reverse ? pieces_ - 1 - step : step) * piece_;
      run_block(slots, origin, lines, carries, finishes);
    }
    if (!finishes) std::memcpy(&totals_of(slots, task), &carries, lines * carry_size_);
  }

  void run_block(Slots slots, Dims origin, int64_t lines, Buffer& carries, bool finishes) const {
    const TileShape shape = shape_of(lines, std::min(piece_, problem_.length() - origin.back()));
    const View& dst = problem_.epilogue.dst();
    const bool writes_dst = finishes && !finish_;
    Buffer values;
    Buffer factors;
    Buffer weights;
    kernel_({.values = values_.read(slots, origin, shape, values),
             .factors = problem_.factors ? factors_.read(slots, origin, shape, factors) : nullptr,
             .weights = problem_.weights ? weights_.read(slots, origin, shape, weights) : nullptr,
             .results = writes_dst ? address_at(dst, slots, origin) : values.bytes,
             .carries = &carries,
             .value_pitch = values_.pitch,
             .factor_pitch = factors_.pitch,
             .weight_pitch = weights_.pitch,
             .result_pitch = writes_dst ? strides_of(dst).rows : pitch(),
             .rows = shape.rows,
             .columns = shape.columns,
             .exclusive = problem_.exclusive,
             .reverse = problem_.reverse,
             .weighs_own_value = problem_.weighs_own_value});
    if (!finishes || !finish_) return;
    if (!along_rows_) std::swap(origin.back(), origin.from_end(1));
    finish_->run(slots, origin, shape, &values);
  }

  ScanProblem problem_;
  DataType type_;  // the domain's
  int size_;
  bool is_scaled_;
  int carry_size_;
  int64_t start_;
  Threads threads_;
  int wanted_threads_ = 1;
  bool has_dense_lines_ = false;
  bool along_rows_ = false;  // the lines are the rows of a block, and not its columns
  int64_t band_ = 0;         // the lines of a block
  int64_t piece_ = 0;        // and its values of each
  Dims bands_;               // how many along each axis
  int64_t pieces_ = 0;
  int64_t slices_ = 1;
  int64_t slice_pieces_ = 0;
  int64_t totals_offset_ = 0;
  ScanKernel kernel_ = nullptr;
  ScanKernel merge_ = nullptr;
  Source values_;
  Source factors_;
  Source weights_;
  std::optional<BlockMap> finish_;  // unless the kernel can write dst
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

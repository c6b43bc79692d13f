#include "cpu/reduction/reduction.hpp"

#include <cmath>
#include <cstdlib>
#include <optional>

#include "common/candidate.hpp"
#include "cpu/expression/map.hpp"
#include "cpu/kernels/scaled.hpp"
#include "cpu/reduction/kernels.hpp"
#include "cpu/reduction/prologue.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu {
namespace {

constexpr int64_t kPieceBytes = 16 * 1024;  // of values, read in one go
constexpr int64_t kTotalsBytes = 8 * 1024;  // of a block of outputs
constexpr int64_t kShortRun = 8;
constexpr int64_t kSmallPiece = 256;  // values; starting on one costs as much as folding it
constexpr int64_t kRowsAtOnce = 8;    // as many streams as prefetchers follow with ease

Fold merging(Fold fold) {
  return fold == Fold::sum_of_magnitudes || fold == Fold::sum_of_squares ? Fold::sum : fold;
}

// The epilogue with the step that makes a total the result, if there is one.
Map completed(const ReductionProblem& problem) {
  Map epilogue = problem.epilogue;
  if (problem.alg == fuseprim_reduction_mean) {
    epilogue.prepend(fuseprim_binary_div,
                     Value::constant(static_cast<double>(problem.reduced_dims.product())));
  } else if (problem.alg == fuseprim_reduction_l2) {
    epilogue.prepend({fuseprim_eltwise_sqrt});
  }
  return epilogue;
}

// Outputs go in blocks along the kept axis with the smallest stride. Each block folds its values piece by
// piece. With too few blocks for the threads, each is split into slices of pieces, which are merged in order.
class Reduction {
 public:
  Reduction(const ReductionProblem& problem, Plan& plan)
      : src_(problem.src),
        reduced_dims_(problem.reduced_dims),
        reduced_strides_(problem.reduced_strides),
        domain_(problem.epilogue.domain),
        fold_(fold_of(problem.alg)),
        is_arg_(problem.is_arg()),
        is_scaled_(fold_ == Fold::product && domain_ != Domain::s64),
        parts_(is_complex(problem.src.type) ? 2 : 1),
        threads_(threads_of(plan)) {
    Map epilogue = completed(problem);
    std::vector<Dims*> strides = epilogue.all_strides();
    std::optional<SplitPrologue> prologue;
    if (problem.prologue) {
      prologue.emplace(*problem.prologue, epilogue.dims);
      src_ = prologue->map.dst();
      src_.type = type_of(domain_);
      reduced_dims_ = prologue->reduced_dims;
      reduced_strides_ = prologue->reduced_strides[0];
      std::ranges::copy(prologue->map.all_strides(), std::back_inserter(strides));
    }
    strides.insert(strides.begin(), &src_.strides);
    collapse(epilogue.dims, strides);
    const auto longest = static_cast<int>(std::ranges::max_element(epilogue.dims) - epilogue.dims.begin());
    // Pairs of outputs would leave vectors mostly empty, and shuffles take them apart quickly.
    const bool has_pairs =
        epilogue.dims.back() == 2 && src_.strides.back() == 1 && src_.strides[longest] == 2;
    if (has_pairs || epilogue.dims.back() * reduced_dims_.back() < kSmallPiece / 4) {
      for (Dims* values : strides) std::swap((*values)[longest], values->back());
      std::swap(epilogue.dims[longest], epilogue.dims.back());
    }
    // A block of the epilogue is one row.
    epilogue.dims.insert(0, 1);
    for (Dims* values : strides) values->insert(0, 0);
    kept_ = epilogue.dims;
    if (parts_ == 2) {
      src_ = part_of(src_, false);
      for (int64_t& stride : reduced_strides_) stride *= 2;
    }
    choose_kernels();
    divide_work(prologue);

    View results{.slot = kBlockSlot,
                 .type = is_arg_       ? fuseprim_s64
                         : parts_ == 2 ? type_of(domain_, true)
                                       : type_,
                 .strides = Dims::filled(kept_.size(), 0)};
    results.strides.back() = 1;
    if (is_arg_) epilogue.domain = Domain::s64;
    finish_ = std::make_unique<BlockMap>(epilogue.reading(results));
    if (slices_ > 1)
      slices_offset_ = plan.scratchpad().reserve(blocks_.product() * slices_ * int64_t{sizeof(Totals)});
  }

  std::string description() const {
    return text(prologue_ ? "run the pre-ops and " : "", "fold ", along_rows_ ? "along rows" : "down columns",
                " in ", slices_, slices_ == 1 ? " slice" : " slices", ", with the epilogue");
  }

  void run(Slots slots) const {
    auto* const slices =
        reinterpret_cast<Totals*>(slices_ == 1 ? nullptr : scratchpad_at(slots, slices_offset_));
    threads_.share(wanted_threads_, blocks_.product() * slices_,
                   [&](int /*thread*/, int64_t begin, int64_t end) {
                     Totals own;
                     for (int64_t task = begin; task < end; ++task) {
                       const Dims origin = origin_of(task / slices_);
                       fold_slice(slots, origin, task % slices_, slices_ == 1 ? own : slices[task]);
                       if (slices_ == 1) finish(slots, origin, own);
                     }
                   });
    if (slices_ == 1) return;
    for (int64_t block = 0; block < blocks_.product(); ++block) {
      const Dims origin = origin_of(block);
      Totals* const first = slices + block * slices_;
      for (int64_t slice = 1; slice < slices_; ++slice) merge(first[slice], outputs_at(origin), *first);
      finish(slots, origin, *first);
    }
  }

 private:
  // The second array holds an arg reduction's indices, or a complex one's imaginary parts.
  struct alignas(kCacheLine) Totals {
    char values[kTotalsBytes];
    char second[kTotalsBytes];

    int64_t* indices() { return reinterpret_cast<int64_t*>(second); }
  };

  // Values of the kernels' type. Strides are in elements.
  struct Piece {
    const char* data;
    int64_t pitch;
    int64_t outputs;
    int64_t length;
  };

  void choose_kernels() {
    const int64_t outputs = kept_.back();
    const int64_t run = reduced_dims_.back();
    const int64_t output_stride = src_.strides.back();
    const int64_t run_stride = reduced_strides_.back();
    const bool runs_are_closer =
        run_stride != 0 && (output_stride == 0 || std::abs(run_stride) <= std::abs(output_stride));
    // Only rows can be stacked.
    const bool needs_stacking = outputs * run < kSmallPiece / 8 && reduced_dims_.size() > 1 &&
                                reduced_dims_.from_end(1) > kSmallPiece;
    along_rows_ = outputs == 1 || needs_stacking || (runs_are_closer && (run >= kShortRun || outputs < run));
    // An extreme needs no wider type than its values have.
    const bool keeps_type = (fold_ == Fold::min || fold_ == Fold::max) &&
                            (is_int8(src_.type) || src_.type == fuseprim_s32) &&
                            (along_rows_ ? run_stride : output_stride) == 1;
    type_ = keeps_type ? src_.type : type_of(domain_);
    size_ = size_of(type_);
    merge_ = fold_kernels(type_, merging(fold_));
  }

  void divide_work(const std::optional<SplitPrologue>& prologue) {
    const int64_t outputs = kept_.back();
    const int64_t run = reduced_dims_.back();
    const int64_t inner_stride = (along_rows_ ? reduced_strides_ : src_.strides).back();
    const int64_t outer_stride = (along_rows_ ? src_.strides : reduced_strides_).back();
    // The kernels convert rows that are long enough to be mostly whole vectors.
    const bool reads_halves = fold_ == Fold::sum && storage_of(src_.type, domain_) != Storage::plain &&
                              (along_rows_ ? run : outputs) >= kSmallPiece / 4;
    const bool is_direct = !prologue && inner_stride == 1 && (src_.type == type_ || reads_halves);

    const int each = size_ * parts_ + (prologue ? lower(prologue->map, 0).work : 0);
    const double work =
        static_cast<double>(kept_.product()) * static_cast<double>(reduced_dims_.product()) * each;
    const int threads = threads_.planned_for(work);
    wanted_threads_ = Threads::worth(work);
    const int64_t capacity = kPieceBytes / size_;
    const int64_t max_block = kTotalsBytes / (is_scaled_ ? int{sizeof(Scaled)} : is_arg_ ? 8 : size_);
    if (along_rows_) {
      piece_ = std::min(run, capacity);
      block_ = std::min({outputs, capacity / piece_, max_block});
    } else {
      block_ = std::min(
          outputs, even_piece(outputs, is_direct ? max_block : std::min(max_block, capacity / 4), kGroup));
      piece_ = std::min(run, std::max(capacity / block_, is_direct ? kRowsAtOnce : 1));
    }
    const int64_t runs = reduced_dims_.size() > 1 ? reduced_dims_.from_end(1) : 1;
    if (along_rows_ && !is_arg_ && type_ == type_of(domain_) && block_ * piece_ < kSmallPiece &&
        runs > 2 * block_) {
      block_ = 1;
      stacked_ = std::min(runs, capacity / piece_);
    }
    blocks_ = kept_;
    blocks_.back() = ceil_div(outputs, block_);
    pieces_ = reduced_dims_;
    pieces_.back() = ceil_div(run, piece_);
    if (stacked_ > 1) pieces_.from_end(1) = ceil_div(runs, stacked_);
    const int64_t blocks = blocks_.product();
    if (blocks < 8 * threads && (blocks % threads != 0 || outputs % block_ != 0))
      slices_ = std::min<int64_t>(threads, pieces_.product());
    slice_pieces_ = ceil_div(pieces_.product(), slices_);
    slices_ = ceil_div(pieces_.product(), slice_pieces_);
    // Two levels of about equal length keep the rounding error of a long sum small.
    batch_pieces_ = std::max<int64_t>(static_cast<int64_t>(std::sqrt(slice_pieces_)), 16);

    pitch_ = is_direct ? outer_stride : along_rows_ ? piece_ : block_;
    if (prologue) {
      const int output_axis = kept_.size() - 1;
      const int run_axis = output_axis + reduced_dims_.size();
      prologue_ = stacked_ > 1  ? prologue->reader(kept_, run_axis - 1, run_axis, {stacked_, piece_})
                  : along_rows_ ? prologue->reader(kept_, output_axis, run_axis, {block_, piece_})
                                : prologue->reader(kept_, run_axis, output_axis, {piece_, block_});
    } else if (stacked_ > 1) {
      reader_.emplace(BlockReader::Source{src_.type, reduced_strides_.from_end(1), inner_stride},
                      TileShape{stacked_, piece_}, domain_, piece_);
    } else if (!is_direct) {
      reader_.emplace(BlockReader::Source{src_.type, outer_stride, inner_stride}, shape_of(block_, piece_),
                      domain_, pitch_);
    }
    kernels_ = is_scaled_ ? product_kernels(type_) : fold_kernels(reader_ ? type_ : src_.type, fold_);
  }

  TileShape shape_of(int64_t outputs, int64_t length) const {
    return along_rows_ ? TileShape{outputs, length} : TileShape{length, outputs};
  }

  Dims origin_of(int64_t block) const {
    Dims origin = index_at(block, blocks_);
    origin.back() *= block_;
    return origin;
  }

  int64_t outputs_at(const Dims& origin) const { return std::min(block_, kept_.back() - origin.back()); }

  void accumulate(const Piece& piece, char* totals) const {
    const TileShape shape = shape_of(piece.outputs, piece.length);
    (along_rows_ ? kernels_.along_rows : kernels_.down_columns)(piece.data, piece.pitch, shape.rows,
                                                                shape.columns, totals);
  }

  // `start` is the index of its first value along the reduced axes.
  Piece read(Slots slots, const Dims& origin, const char* first, const Dims& start, char* buffer) const {
    const int64_t outputs = outputs_at(origin);
    const int64_t length = std::min(piece_, reduced_dims_.back() - start.back());
    const int64_t runs =
        stacked_ == 1 ? 1 : std::min(stacked_, reduced_dims_.from_end(1) - start.from_end(1));
    if (prologue_) {
      prologue_->run(slots, joined(origin, start), shape_of(outputs * runs, length), buffer);
    } else {
      first += offset_at(start, reduced_strides_) * size_of(src_.type);
      if (!reader_) return {first, pitch_, outputs, length};
      reader_->run(first, shape_of(outputs * runs, length), buffer);
    }
    return {buffer, pitch_, outputs, length * runs};
  }

  void fold_slice(Slots slots, const Dims& origin, int64_t slice, Totals& totals) const {
    const char* first = address_at(src_, slots, origin);
    const int64_t outputs = outputs_at(origin);
    alignas(kCacheLine) char converted[kPieceBytes];
    alignas(kCacheLine) char batch[kTotalsBytes];
    const int64_t begin = slice * slice_pieces_;
    const int64_t count = std::min(slice_pieces_, pieces_.product() - begin);
    for (int part = 0; part < parts_; ++part, first += size_of(src_.type)) {
      char* const values = part == 0 ? totals.values : totals.second;
      kernels_.reset(values, outputs);
      Dims index = index_at(begin, pieces_);
      if (is_arg_) std::fill_n(totals.indices(), outputs, index.back() * piece_);
      for (int64_t done = 0; done < count;) {
        const int64_t batch_end = std::min(count, done + (is_arg_ ? 1 : batch_pieces_));
        const bool is_batched = is_arg_ || done != 0;
        if (is_batched) kernels_.reset(batch, outputs);
        for (; done < batch_end; ++done, advance(index, pieces_)) {
          Dims start = index;
          start.back() *= piece_;
          if (stacked_ > 1) start.from_end(1) *= stacked_;
          const Piece piece = read(slots, origin, first, start, converted);
          accumulate(piece, is_batched ? batch : values);
          if (is_arg_) locate(piece, start.back(), batch, totals);
        }
        if (is_batched && !is_arg_) merge(batch, outputs, values);
      }
    }
  }

  // Calls improve(output, value) for each extreme that beats the total so far, which it then replaces.
  template <class Improve>
  void take_better(const char* extremes, int64_t outputs, Totals& totals, const Improve& improve) const {
    const auto take = [&]<class T>(T* best) {
      for (int64_t output = 0; output < outputs; ++output) {
        const T value = reinterpret_cast<const T*>(extremes)[output];
        const bool is_no_better = fold_ == Fold::min ? value >= best[output] : value <= best[output];
        if (is_no_better || std::isnan(best[output])) continue;
        best[output] = value;
        totals.indices()[output] = improve(output, value);
      }
    };
    switch (type_) {
      case fuseprim_s8: return take(reinterpret_cast<int8_t*>(totals.values));
      case fuseprim_u8: return take(reinterpret_cast<uint8_t*>(totals.values));
      case fuseprim_s32: return take(reinterpret_cast<int32_t*>(totals.values));
      case fuseprim_s64: return take(reinterpret_cast<int64_t*>(totals.values));
      case fuseprim_f32: return take(reinterpret_cast<float*>(totals.values));
      default: return take(reinterpret_cast<double*>(totals.values));
    }
  }

  // Only a piece that holds a new extreme is searched for it.
  void locate(const Piece& piece, int64_t position, const char* extremes, Totals& totals) const {
    take_better(extremes, piece.outputs, totals, [&](int64_t output, auto extreme) {
      const char* const values = piece.data + output * (along_rows_ ? piece.pitch : 1) * size_;
      return position + kernels_.find(values, along_rows_ ? 1 : piece.pitch, piece.length, &extreme);
    });
  }

  void merge(const char* part, int64_t outputs, char* totals) const {
    is_scaled_ ? merge_products(part, outputs, totals) : merge_.down_columns(part, 0, 1, outputs, totals);
  }

  void merge(Totals& slice, int64_t outputs, Totals& totals) const {
    if (is_arg_)
      return take_better(slice.values, outputs, totals,
                         [&](int64_t output, auto /*value*/) { return slice.indices()[output]; });
    merge(slice.values, outputs, totals.values);
    if (parts_ == 2) merge(slice.second, outputs, totals.second);
  }

  void finish(Slots slots, const Dims& origin, Totals& totals) const {
    const TileShape row{1, outputs_at(origin)};
    if (is_scaled_) round_products(type_, row.columns, totals.values);
    if (parts_ == 1) return finish_->run(slots, origin, row, is_arg_ ? totals.second : totals.values);
    alignas(kCacheLine) char pairs[sizeof(Totals)];
    mover(size_)({totals.values, size_, kTotalsBytes}, {pairs, 2 * size_, size_}, row.columns, 2);
    finish_->run(slots, origin, row, pairs);
  }

  View src_;  // of the real parts, if it is complex
  Dims kept_;
  Dims reduced_dims_;
  Dims reduced_strides_;
  Domain domain_;
  Fold fold_;
  bool is_arg_;
  bool is_scaled_;  // the totals are Scaled
  int parts_;
  Threads threads_;

  DataType type_ = fuseprim_f32;  // of the values that the kernels fold
  int size_ = 0;
  FoldKernels kernels_{};
  FoldKernels merge_{};
  int wanted_threads_ = 1;
  bool along_rows_ = false;  // each output's values are a row of the piece, not a column
  int64_t block_ = 0;
  int64_t piece_ = 0;
  int64_t stacked_ = 1;  // short runs of one output, which are copied end to end into a piece
  int64_t pitch_ = 0;
  Dims blocks_;  // how many along each axis
  Dims pieces_;
  int64_t slices_ = 1;
  int64_t slice_pieces_ = 0;
  int64_t batch_pieces_ = 0;
  int64_t slices_offset_ = 0;
  std::optional<BlockReader> reader_;  // unless the kernels can read src as it is
  std::optional<BlockMap> prologue_;   // reads instead
  std::unique_ptr<BlockMap> finish_;
};

}  // namespace

void add_reduction(Plan& plan, const ReductionProblem& problem) {
  const auto reduction = std::make_shared<const Reduction>(problem, plan);
  plan.add(reduction->description(), reduction);
}

void add_reduction_candidates(Candidates& candidates) {
  candidates.add<ReductionProblem>({{"fold", always(add_reduction)}});
}

}  // namespace fuseprim::impl::cpu

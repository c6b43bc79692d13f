#include <cstring>

#include "cpu/expression/tail.hpp"
#include "cpu/matmul/blocking.hpp"
#include "cpu/matmul/candidates.hpp"
#include "cpu/matmul/copier.hpp"
#include "cpu/matmul/packed.hpp"
#include "cpu/matmul/strategy.hpp"
#include "cpu/onednn/onednn.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu {
namespace {

using enum Strategy::Method;

// Rows are converted, and finished, in strips. After short sums it matters that those stay in the first-level
// cache, and that they are large enough to pay for the calls.
int64_t choose_strip(TileShape block, int64_t depth) {
  constexpr int64_t kUsualTiles = 11;
  constexpr int64_t kCachedElements = 6 * 1024;
  const int64_t cached_tiles =
      kCachedElements / kProductRows / std::max(round_up(block.columns, kGroup), depth);
  return std::min(block.rows,
                  kProductRows * (depth > 256 ? kUsualTiles : std::max<int64_t>(cached_tiles, 4)));
}

// Each thread takes blocks of the result. It goes along K with a cache-sized copy of the weights, converting
// both operands on the way, and finishes each strip of rows as soon as its sums are complete.
class GeneralMatmul {
 public:
  GeneralMatmul(Plan& plan, const Matmul& matmul)
      : matmul_(matmul),
        threads_(threads_of(plan)),
        team_(threads_.planned_for(matmul.work())),
        strategy_(choose_strategy(matmul, team_)),
        size_(size_of(matmul.accumulator())),
        blocking_(matmul, {kProductRows, matmul.packed_weights ? kPanel : kGroup}, strategy_.largest,
                  strategy_.slices == 1 ? team_ : 1, strategy_.overhead),
        strip_rows_(choose_strip(blocking_.shape(), strategy_.depth)),
        sums_are_dst_(
            matmul.stores_bare_sums() && strategy_.slices == 1 &&
            (strategy_.method != outer || (matmul.is_integer_product() && matmul.n() % kGroup == 0))),
        pitch_(sums_are_dst_ ? matmul.epilogue.dst().strides.from_end(1) : padded_columns()),
        kernel_(strategy_.kernel()),
        weights_row_(matmul.packed_weights ? kPanel : matmul.weights.strides.from_end(1)),
        weights_column_(matmul.packed_weights ? 1 : matmul.weights.strides.back()),
        panel_stride_(matmul.packed_weights ? Panels(matmul).panel_elements()
                                            : strategy_.panel * weights_column_),
        copy_pitch_(round_up(strategy_.depth, kGroup)),
        panel_pitch_(std::min(strategy_.panel, padded_columns())) {
    const int64_t depth = strategy_.depth;
    const int64_t strip = strip_rows_;
    const bool subtracts = !matmul.is_integer_product();
    if (!strategy_.reads_src) {
      src_copier_.emplace(BlockReader::Source{matmul.src.type, matmul.src.strides.from_end(1),
                                              matmul.src.strides.back(), subtracts && matmul.src.zero_point},
                          TileShape{strip, depth}, Copier::Target{strategy_.types.a, copy_pitch_});
    }
    if (!reads_panel(matmul.n())) {
      BlockReader::Source weights{matmul.weights.type, weights_row_, weights_column_,
                                  subtracts && matmul.weights.zero_point};
      const bool is_inner = strategy_.method == inner;
      if (is_inner) std::swap(weights.row, weights.column);
      const TileShape largest = copy_shape(depth, std::min(strategy_.panel, matmul.n()));
      weights_copier_.emplace(
          weights, largest,
          Copier::Target{strategy_.types.b, is_inner ? copy_pitch_ : panel_pitch_, strategy_.types.group()});
      panel_copy_bytes_ = weights_copier_->bytes(largest.rows);
    }

    if (matmul.accumulator() == fuseprim_f32 && strategy_.method == outer && strategy_.slices == 1) {
      tail_ = TailPlan::match(matmul.epilogue, 1, [&](const Dims& strides) {
        std::vector<int64_t> offsets(strip);
        for (int64_t row = 0; row < strip; ++row) offsets[row] = row * strides[0];
        return offsets;
      });
    }
    if (!tail_) finisher_.emplace(plan, matmul, blocking_, matmul.accumulator(), pitch_, strategy_.shifts);

    keeps_block_ = depth < matmul.k || sums_are_dst_;
    ScratchpadLayout own;
    own.reserve(panel_copy_bytes_ * (has_few_rows() ? 1 : ceil_div(padded_columns(), strategy_.panel)));
    src_offset_ = own.reserve(src_copier_ ? src_copier_->bytes(strip) : 0);
    if (!sums_are_dst_)
      block_bytes_ = round_up((keeps_block_ ? blocking_.shape().rows : strip) * pitch_ * size_, kCacheLine);
    sums_offset_ = own.reserve(strategy_.slices == 1 ? block_bytes_ : 0);
    tail_offset_ = own.reserve(tail_ ? TailPlan::buffer_bytes(pitch_) : 0);
    thread_bytes_ = own.size();
    team_ = static_cast<int>(std::min<int64_t>(team_, tasks()));
    threads_offset_ = plan.scratchpad().reserve(team_ * thread_bytes_);
    slices_offset_ = plan.scratchpad().reserve(strategy_.slices == 1 ? 0 : tasks() * block_bytes_);
  }

  std::string description() const {
    return text(strategy_.method == inner ? "inner" : "outer", " products in ", strategy_.types.a,
                ", blocks of ", blocking_.shape().rows, " x ", blocking_.shape().columns, " x ",
                strategy_.depth, strategy_.slices == 1 ? "" : text(", K in ", strategy_.slices, " slices"),
                ", with the epilogue", tail_ ? " in registers" : "");
  }

  void add_merges(Plan& plan) const {
    if (finisher_) finisher_->partials().add_merges(plan);
  }

  void run(Slots slots) const {
    const int64_t slices = strategy_.slices;
    const auto slice_sums = [&](int64_t task) {
      return scratchpad_at(slots, slices_offset_ + task * block_bytes_);
    };
    threads_.deal(team_, tasks(), [&](int thread, int64_t task) {
      char* const own = scratchpad_at(slots, threads_offset_ + thread * thread_bytes_);
      multiply(slots, blocking_.at(task / slices), task % slices, own,
               slices == 1 ? own + sums_offset_ : slice_sums(task));
    });
    for (int64_t position = 0; slices > 1 && finisher_ && position < blocking_.count(); ++position) {
      const Blocking::Block block = blocking_.at(position);
      char* const sums = slice_sums(position * slices);
      for (int64_t slice = 1; slice < slices; ++slice)
        add(sums + slice * block_bytes_, block.shape.rows * pitch_, sums);
      finisher_->run(slots, block, sums);
    }
  }

 private:
  struct Matrix {
    const char* data;
    int64_t row;
    int64_t column;
  };

  int64_t padded_columns() const { return round_up(blocking_.shape().columns, kGroup); }
  int64_t tasks() const { return blocking_.count() * strategy_.slices; }

  // The outer kernel reads whole groups, which a ragged panel only has in a copy.
  bool reads_panel(int64_t columns) const {
    return strategy_.reads_weights &&
           (strategy_.method != outer || matmul_.packed_weights || columns % kGroup == 0);
  }
  // They then meet one panel after the other, and each copy takes the place of the last.
  bool has_few_rows() const { return matmul_.m() <= kFewRows; }
  TileShape copy_shape(int64_t depth, int64_t columns) const {
    return strategy_.method == inner ? TileShape{columns, depth} : TileShape{depth, columns};
  }

  static const void* zero_point(const std::optional<View>& view, Slots slots) {
    return view ? view->address(slots) : nullptr;
  }

  void add(const char* slice, int64_t count, char* sums) const {
    if (!matmul_.is_integer_product())
      return fold_kernels(matmul_.accumulator(), Fold::sum).down_columns(slice, 0, 1, count, sums);
    for (int64_t index = 0; index < count; ++index)
      reinterpret_cast<uint32_t*>(sums)[index] += reinterpret_cast<const uint32_t*>(slice)[index];
  }

  Matrix fetch_src(Slots slots, const Blocking::Block& strip, int64_t first, int64_t depth,
                   char* copy) const {
    const int64_t row = matmul_.src.strides.from_end(1);
    const int64_t column = matmul_.src.strides.back();
    const char* const data = address_at(matmul_.src, slots, strip.batch) +
                             (strip.row * row + first * column) * size_of(matmul_.src.type);
    const int64_t group = strategy_.types.group();
    if (!src_copier_) return {data, row, column * group};
    src_copier_->run(data, {strip.shape.rows, depth}, copy, zero_point(matmul_.src.zero_point, slots));
    return {copy, copy_pitch_, group};
  }

  // The outer kernel is the faster one on whole vectors, so the small one only takes what that leaves.
  void call_kernel(const Product& product) const {
    if (strategy_.method != small || product.n < kPanel) return kernel_(product);
    Product part = product;
    part.n = product.n / kGroup * kGroup;
    outer_kernel_(part);
    part.b = static_cast<const char*>(part.b) + part.n * size_;
    part.c = static_cast<char*>(part.c) + part.n * size_;
    part.n = product.n - part.n;
    if (part.n != 0) kernel_(part);
  }

  // One step along K for one block: its panels, in place or as copies.
  class Step {
   public:
    Step(const GeneralMatmul& owner, Slots slots, const Blocking::Block& block, int64_t first, int64_t depth,
         char* copies)
        : owner_(owner),
          zero_point_(zero_point(owner.matmul_.weights.zero_point, slots)),
          columns_(block.shape.columns),
          panels_(ceil_div(columns_, owner.strategy_.panel)),
          depth_(depth),
          panel_bytes_(owner.panel_stride_ * size_of(owner.matmul_.weights.type)),
          weights_(address_at(owner.matmul_.weights, slots, block.batch) +
                   first * owner.weights_row_ * size_of(owner.matmul_.weights.type) +
                   block.column / owner.strategy_.panel * panel_bytes_ +
                   block.column % owner.strategy_.panel * owner.weights_column_ *
                       size_of(owner.matmul_.weights.type)),
          copies_(copies) {
      for (int64_t panel = 0; !owner.has_few_rows() && panel < panels_; ++panel) fetch(panel);
    }

    void multiply(const Matrix& src, int64_t rows, char* sums, bool accumulate, const Tail* tail) const {
      // A few rows of src stay in the first-level cache while they meet every panel.
      const Strategy& strategy = owner_.strategy_;
      const int64_t rows_at_once = owner_.has_few_rows() || panels_ == 1 ? rows : kProductRows;
      const int64_t a_size = size_of(strategy.types.a);
      const bool is_inner = strategy.method == inner;
      const int64_t b_row = is_inner ? owner_.weights_column_ : owner_.weights_row_ * strategy.types.group();
      const int64_t copy_row = is_inner ? owner_.copy_pitch_ : owner_.panel_pitch_ * strategy.types.group();
      Product product{.a_row = src.row,
                      .a_column = src.column,
                      .c_row = owner_.pitch_,
                      .k = depth_,
                      .accumulate = accumulate,
                      .tail = tail};
      for (int64_t row = 0; row < rows; row += rows_at_once) {
        product.a = src.data + row * src.row * a_size;
        product.m = std::min(rows_at_once, rows - row);
        product.tail_row = row;
        for (int64_t panel = 0; panel < panels_; ++panel) {
          if (owner_.has_few_rows()) fetch(panel);
          product.n = width(panel);
          const bool in_place = owner_.reads_panel(product.n);
          product.b = in_place ? weights_ + panel * panel_bytes_ : copy(panel);
          product.b_row = in_place ? b_row : copy_row;
          product.tail_lane = panel * strategy.panel;
          product.c = sums + (row * owner_.pitch_ + product.tail_lane) * owner_.size_;
          const bool fetches = panel == 0 && (in_place || strategy.fetch != Fetch::next_depth);
          product.fetch = fetches ? strategy.fetch : Fetch::nothing;
          owner_.call_kernel(product);
        }
      }
    }

   private:
    int64_t width(int64_t panel) const {
      return std::min(owner_.strategy_.panel, columns_ - panel * owner_.strategy_.panel);
    }
    char* copy(int64_t panel) const {
      return copies_ + (owner_.has_few_rows() ? 0 : panel * owner_.panel_copy_bytes_);
    }

    void fetch(int64_t panel) const {
      if (!owner_.weights_copier_ || owner_.reads_panel(width(panel))) return;
      // Stale subnormals in the padding would slow the kernel down.
      if (owner_.strategy_.method == outer && width(panel) % kGroup != 0)
        std::memset(copy(panel), 0, owner_.weights_copier_->bytes(depth_));
      owner_.weights_copier_->run(weights_ + panel * panel_bytes_, owner_.copy_shape(depth_, width(panel)),
                                  copy(panel), zero_point_);
    }

    const GeneralMatmul& owner_;
    const void* zero_point_;
    int64_t columns_;
    int64_t panels_;
    int64_t depth_;
    int64_t panel_bytes_;
    const char* weights_;
    char* copies_;
  };

  void multiply(Slots slots, const Blocking::Block& block, int64_t slice, char* own, char* sums) const {
    const int64_t steps = ceil_div(matmul_.k, strategy_.depth);
    const int64_t begin = steps * slice / strategy_.slices;
    const int64_t end = steps * (slice + 1) / strategy_.slices;
    if (sums_are_dst_) sums = address_at(matmul_.epilogue.dst(), slots, block.origin());
    Blocking::Block strip = block;
    for (int64_t number = begin; number < end; ++number) {
      const int64_t first = number * strategy_.depth;
      const int64_t depth = std::min(strategy_.depth, matmul_.k - first);
      const Step step(*this, slots, block, first, depth, own);
      for (int64_t row = 0; row < block.shape.rows; row += strip_rows_) {
        strip.row = block.row + row;
        strip.shape.rows = std::min(strip_rows_, block.shape.rows - row);
        char* const strip_sums = sums + (keeps_block_ ? row * pitch_ * size_ : 0);
        const bool is_last = strategy_.slices == 1 && number == end - 1;
        std::optional<Tail> tail;
        if (is_last && tail_)
          tail = tail_->at(slots, strip.origin(), strip.shape.columns, own + tail_offset_);
        step.multiply(fetch_src(slots, strip, first, depth, own + src_offset_), strip.shape.rows, strip_sums,
                      number != begin, tail ? &*tail : nullptr);
        if (!is_last || !finisher_) continue;
        sums_are_dst_ ? finisher_->correct(slots, strip, strip_sums)
                      : finisher_->run(slots, strip, strip_sums);
      }
    }
  }

  Matmul matmul_;
  Threads threads_;
  int team_;
  Strategy strategy_;
  int64_t size_;  // of a sum
  Blocking blocking_;
  int64_t strip_rows_;
  bool sums_are_dst_;
  int64_t pitch_;  // of the sums
  std::optional<TailPlan> tail_;
  std::optional<Finisher> finisher_;
  Multiply kernel_;
  Multiply outer_kernel_ = outer_kernel(strategy_.types);
  int64_t weights_row_;
  int64_t weights_column_;
  int64_t panel_stride_;
  int64_t copy_pitch_;   // of copies that run along K
  int64_t panel_pitch_;  // of copies that run along N
  std::optional<Copier> src_copier_;
  std::optional<Copier> weights_copier_;
  int64_t panel_copy_bytes_ = 0;

  bool keeps_block_ =
      false;  // all of a block's sums are in use at once: K takes several steps, or they are dst
  int64_t block_bytes_ = 0;
  int64_t src_offset_ = 0;  // within a thread's part of the scratchpad, which starts with the weights
  int64_t sums_offset_ = 0;
  int64_t tail_offset_ = 0;
  int64_t thread_bytes_ = 0;
  int64_t threads_offset_ = 0;
  int64_t slices_offset_ = 0;
};

// With enough rows and columns, dot products pay for a copy of each operand.
bool is_worth_widening(const Matmul& matmul) {
  return matmul.accumulator() == fuseprim_f32 && matmul.fits_bf16() && !matmul.packed_weights &&
         std::min(matmul.m() / 2, matmul.n()) >= kPanel && onednn::has_dot_products(fuseprim_bf16);
}

void add_bf16_copy(Plan& plan, View& operand, const Dims& dims) {
  if (operand.type == fuseprim_bf16) return;
  const View copy = plan.scratchpad().reserve(dims, fuseprim_bf16);
  add_maps(plan, "widen an operand to bf16", {conversion(dims, operand, copy)});
  operand = copy;
}

}  // namespace

void add_general(Plan& plan, Matmul matmul) {
  if (matmul.packed_weights && Panels(matmul).group() != 1 && !takes_dot_products(matmul))
    add_unpacking(plan, matmul);
  if (is_worth_widening(matmul)) {
    add_bf16_copy(plan, matmul.src, matmul.stored_src_dims());
    add_bf16_copy(plan, matmul.weights, matmul.stored_weights_dims());
  }
  const auto pass = std::make_shared<const GeneralMatmul>(
      plan, oriented(matmul, threads_of(plan).planned_for(matmul.work())));
  plan.add(pass->description(), pass);
  pass->add_merges(plan);
}

}  // namespace fuseprim::impl::cpu

#include "cpu/matmul/blocking.hpp"
#include "cpu/matmul/candidates.hpp"
#include "cpu/matmul/packed.hpp"
#include "cpu/matmul/strategy.hpp"
#include "cpu/onednn/onednn.hpp"
#include "cpu/widening/block_product.hpp"

namespace fuseprim::impl::cpu {
namespace {

using namespace widening;

// Whether the weights are packed for dot products, which only the other implementations read in place.
bool has_grouped_panels(const Matmul& matmul) { return matmul.packed_weights && Panels(matmul).group() != 1; }

Factors factors_of(const Matmul& matmul, bool is_quantized) {
  Factors factors{matmul.src, matmul.weights, matmul.k, matmul.n(), type_of(matmul.epilogue.domain),
                  {},         is_quantized};
  if (matmul.packed_weights) {
    static_assert(kPanel == kPanelColumns);
    factors.panel_stride = Panels(matmul).panel_elements();
    factors.weights.strides.from_end(1) = kPanel;
    factors.weights.strides.back() = 1;
  }
  return factors;
}

// Each thread takes blocks of the result, and runs the epilogue on their sums.
class WideningMatmul {
 public:
  WideningMatmul(Plan& plan, const Matmul& matmul, std::vector<Factors> factors)
      : factors_(std::move(factors)),
        threads_(threads_of(plan)),
        team_(threads_.planned_for(matmul.work() * matmul.factors())),
        blocking_(matmul, block_unit(factors_[0]), largest_block(factors_[0], matmul.m()), team_, kOverhead),
        sums_bytes_(sums_bytes(blocking_.shape(), factors_[0].sums)),
        epilogue_(reading_sums(matmul)) {
    int64_t workspace = 0;
    for (const Factors& each : factors_) {
      products_.push_back(plan_block_product(each, matmul.m(), blocking_.shape()));
      workspace = std::max(workspace, products_.back()->workspace_bytes());
    }
    ScratchpadLayout own;
    own.reserve(matmul.factors() * sums_bytes_);
    workspace_offset_ = own.reserve(workspace);
    thread_bytes_ = own.size();
    team_ = static_cast<int>(std::min<int64_t>(team_, blocking_.count()));
    threads_offset_ = plan.scratchpad().reserve(team_ * thread_bytes_);
  }

  std::string description() const {
    return text(products_[0]->description(), ", blocks of ", blocking_.shape().rows, " x ",
                blocking_.shape().columns, ", with the epilogue");
  }

  void run(Slots slots) const {
    threads_.deal(team_, blocking_.count(), [&](int thread, int64_t task) {
      char* const own = scratchpad_at(slots, threads_offset_ + thread * thread_bytes_);
      const Blocking::Block block = blocking_.at(task);
      for (size_t index = 0; index < factors_.size(); ++index) {
        products_[index]->run({matrix_at(factors_[index].src, slots, block.batch),
                               matrix_at(factors_[index].weights, slots, block.batch),
                               {block.row, block.column, block.shape}},
                              own + workspace_offset_, own + index * sums_bytes_);
      }
      epilogue_.run(slots, block.origin(), block.shape, own);
    });
  }

 private:
  // Widening the weights again costs more than converting src again.
  static constexpr TileShape kOverhead{16, 8};

  Map reading_sums(const Matmul& matmul) const {
    View sums{.slot = kBlockSlot,
              .type = factors_[0].sums,
              .strides = joined(Dims::filled(matmul.batch_axes(), 0), {sums_pitch(blocking_.shape()), 1})};
    Map map = matmul.epilogue.reading(sums);
    sums.offset = sums_bytes_;
    if (matmul.up) map.replace_result(map.load(sums), Value::second_result());
    return map;
  }

  std::vector<Factors> factors_;  // a gate has two
  Threads threads_;
  int team_;
  Blocking blocking_;
  int64_t sums_bytes_;
  BlockMap epilogue_;
  std::vector<std::unique_ptr<const BlockProduct>> products_;
  int64_t workspace_offset_ = 0;
  int64_t thread_bytes_ = 0;
  int64_t threads_offset_ = 0;
};

// Than the implementations that only take products that are not quantized.
bool is_faster(const Matmul& matmul) {
  const Factors factors = factors_of(matmul, /*is_quantized=*/false);
  const int64_t in_registers = rows_in_registers(factors);
  const DataType type = matmul.weights.type;
  if (matmul.src.type == type && onednn::has_amx() && onednn::multiplies(type)) return false;
  // Dot products read such weights in place, unless their rows must be paired.
  if (takes_dot_products(matmul)) return !factors.runs_along_k() && matmul.m() <= in_registers / 2;
  // With more rows, a copy of all the weights in bf16 pays.
  return matmul.m() <= in_registers ||
         (takes_bf16_panels(factors) && (matmul.m() < 2 * kPanel || matmul.packed_weights));
}

void add_pass(Plan& plan, Matmul matmul, bool is_quantized) {
  std::vector<Factors> factors;
  for (int factor = 0; factor < matmul.factors(); ++factor, matmul.swap_factors()) {
    if (has_grouped_panels(matmul)) add_unpacking(plan, matmul);
    factors.push_back(factors_of(matmul, is_quantized));
  }
  const auto pass = std::make_shared<const WideningMatmul>(plan, matmul, std::move(factors));
  plan.add(pass->description(), pass);
}

}  // namespace

void add_widening(Plan& plan, const MatmulProblem& problem, bool is_quantized) {
  add_pass(plan, Matmul(problem), is_quantized);
}

std::optional<Declined> add_widening_if_faster(Plan& plan, const MatmulProblem& problem,
                                               const Modes& /*modes*/) {
  if (problem.accumulator() != fuseprim_f32 || size_of(problem.weights.type) > 2)
    return Declined{"it is for sums in f32, of weights that are narrower"};
  if (problem.n() < kPanel || problem.k < kPanel) return Declined{"the weights are too small"};
  const Matmul matmul(problem);
  if (has_grouped_panels(matmul)) return Declined{"the weights are packed for dot products"};
  if (!is_faster(matmul)) return Declined{"others are faster for these rows, types and strides"};
  add_pass(plan, matmul, /*is_quantized=*/false);
  return std::nullopt;
}

}  // namespace fuseprim::impl::cpu

#include "cpu/matmul/candidates.hpp"
#include "cpu/matmul/onednn_product.hpp"
#include "cpu/onednn/post_ops.hpp"

namespace fuseprim::impl::cpu {
namespace {

using onednn::PostOpChain;

std::optional<PostOpChain::Operand> describe_operand(const Matmul& matmul, int64_t batches, const View& view,
                                                     bool is_bias) {
  Dims along_n = Dims::filled(view.strides.size(), 0);
  along_n.back() = matmul.n() == 1 ? 0 : 1;
  const bool is_row = view.strides == along_n;
  const bool is_full = !is_row && !view.is_scalar();
  if (is_bias ? !is_row : batches != 0 && !view.is_scalar()) return std::nullopt;
  if (is_full && (view.strides != matmul.epilogue.dst().strides || view.strides.from_end(1) != matmul.n()))
    return std::nullopt;
  const int64_t columns = view.is_scalar() ? 1 : matmul.n();
  return PostOpChain::Operand{plain_desc(view, is_full ? matmul.m() : 1, columns, batches == 0 ? 0 : 1),
                              is_full ? 0 : columns};
}

// Batches go to oneDNN only as one dense array.
bool has_plain_batches(const Matmul& matmul, const View& view, int64_t rows, int64_t columns,
                       bool may_repeat) {
  if (!has_plain_matrices(view, rows, columns)) return false;
  if (matmul.batch().product() == 1) return true;
  const int64_t last = (rows - 1) * view.strides.from_end(1) + (columns - 1) * view.strides.back();
  return matmul.batch_axes() == 1 && last + 1 == rows * columns &&
         (view.strides[0] == rows * columns || (may_repeat && view.strides[0] == 0));
}

const char* reason_to_decline(const Matmul& matmul) {
  if (const char* reason = reason_to_avoid_onednn(matmul)) return reason;
  const Map& epilogue = matmul.epilogue;
  const DataType dst = epilogue.dst().type;
  if (matmul.has_zero_points()) return "it applies zero points in f32";
  if (matmul.is_integer_product()
          ? matmul.weights.type != fuseprim_s8
          : matmul.src.type != matmul.weights.type || !onednn::multiplies(matmul.src.type)) {
    return "it has no fast kernel for these operands on this processor";
  }
  if (padded_depth(matmul, matmul.src.type) != matmul.k)
    return "one row could spread into the next at this length";
  if (onednn::type_of(dst) == dnnl::memory::data_type::undef) return "it cannot store this type";
  if (dst == fuseprim_s32 ? !matmul.is_integer_product() || !epilogue.nodes.empty()
                          : epilogue.domain != Domain::f32) {
    return "its post-ops and its conversions go through f32";
  }
  const bool has_plain_weights = matmul.packed_weights
                                     ? matmul.batch().product() == 1
                                     : has_plain_batches(matmul, matmul.weights, matmul.k, matmul.n(), true);
  if (!has_plain_weights || !has_plain_batches(matmul, matmul.src, matmul.m(), matmul.k, false) ||
      !has_plain_batches(matmul, epilogue.dst(), matmul.m(), matmul.n(), false) ||
      (matmul.n() > 1 && epilogue.dst().strides.back() != 1)) {
    return "it is slow on these strides";
  }
  return nullptr;
}

}  // namespace

std::optional<Declined> add_onednn_fused(Plan& plan, const Matmul& matmul, const Modes& modes) {
  if (const char* reason = reason_to_decline(matmul)) return Declined{reason};
  const int64_t batches = matmul.batch().product() == 1 ? 0 : matmul.batch().product();
  const PostOpChain chain(
      matmul.epilogue, matmul.epilogue.nodes.size(), {matmul.src.type, matmul.is_integer_product()},
      [&](const View& view, bool is_bias) { return describe_operand(matmul, batches, view, is_bias); });
  if (!matmul.epilogue.ends_after(chain.taken()))
    return Declined{"its post-ops would be slow, or mean something else"};
  // On AMX the general kernel, which would stand in, is only a match for oneDNN's in f32.
  if (chain.may_overwrite_operand() && matmul.src.type != fuseprim_f32)
    return Declined{"it would overwrite an operand that is dst"};
  if (!chain.keeps_nan(modes)) return Declined{"its post-ops lose NaN"};

  const OnednnProduct product{
      .src = plain_desc(matmul.src, matmul.m(), matmul.k, batches),
      .weights = weights_desc(matmul, matmul.n(),
                              matmul.weights.strides[0] == 0 ? std::min<int64_t>(batches, 1) : batches),
      .dst = plain_desc(matmul.epilogue.dst(), matmul.m(), matmul.n(), batches),
      .bias = chain.bias(),
      .post_ops = chain.post_ops()};
  std::vector<onednn::Argument> arguments = chain.arguments();
  arguments.insert(arguments.end(), {{DNNL_ARG_SRC, matmul.src},
                                     {DNNL_ARG_WEIGHTS, matmul.weights},
                                     {DNNL_ARG_DST, matmul.epilogue.dst()}});
  const auto add_product = [&](Plan& branch, int team) {
    const auto desc = product.plan(matmul, team);
    if (desc) onednn::add_call(branch, text("oneDNN ", desc->impl_info_str()), *desc, arguments, team);
    return desc.has_value();
  };
  const std::function<bool(Slots)> is_safe = chain.safety_check(modes);
  Plan guarded = plan.branch();
  if (!onednn::add_for_each_team(is_safe ? guarded : plan, matmul.work(), add_product))
    return Declined{"it has no fast kernel for this problem"};
  if (is_safe) {
    Plan fallback = plan.branch();
    add_general(fallback, matmul);
    plan.add_choice(guarded, is_safe, "the general kernel if an operand could cause a NaN or is dst",
                    fallback);
  }
  return std::nullopt;
}

}  // namespace fuseprim::impl::cpu

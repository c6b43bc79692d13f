#pragma once

#include "common/problems/quantizer.hpp"

// Softmax, normalization and their gradients. Each divides a tensor into rows, takes sums over each row, and
// then computes every element from its own values and those sums.
namespace fuseprim::impl {

enum class RowsOperation : uint8_t {
  softmax,
  log_softmax,
  normalization,
  identity,  // for the sake of a quantizer
  softmax_backward,
  log_softmax_backward,
  normalization_backward,
};

// Every view is over epilogue.dims.
struct RowsProblem {
  RowsOperation operation;
  int value_axes = 0;  // a mask of the axes that a row extends along
  // In group normalization a row also takes this many channels of axis 1, and the strides of mean and
  // variance along that axis lead from group to group. 0 otherwise.
  int64_t group_size = 0;
  bool has_groups = false;    // it stays set once they are split
  bool has_channels = false;  // weights and bias follow axis 1, and not the value axes
  bool is_centered = true;    // false for RMS normalization
  bool has_given_statistics = false;
  double epsilon = 0;

  View src;  // for the gradient of softmax, the forward pass's dst
  std::optional<View> diff_dst;
  std::optional<View> weights;
  std::optional<View> bias;
  // A log-softmax may write what it subtracts to these two: the pivot, and then the logarithm of the sum.
  std::optional<View> mean;
  std::optional<View> variance;
  std::optional<View> diff_weights;
  std::optional<View> diff_bias;
  std::optional<View> states;  // each row's sums, for a plan that takes several passes
  Map epilogue;  // with an index view for dst, if only its reductions or the statistics are wanted
  // Its result is the source, and its t what the operation takes for that. It has no dst, and its dims are
  // the epilogue's, whatever it says.
  std::optional<Map> prologue;
  // It takes the epilogue's t in place of dst. Its blocks are the rows, or groups along their one axis.
  std::optional<Quantizer> quantizer;

  const View& source() const { return diff_dst ? *diff_dst : src; }
  // For a pass that a later one repeats. A store may overwrite an input.
  void drop_prologue_stores();
  bool is_backward() const { return operation >= RowsOperation::softmax_backward; }
  bool is_softmax() const { return operation <= RowsOperation::log_softmax; }
  bool has_results() const { return !epilogue.dst().is_index() || epilogue.outputs.size() > 1 || quantizer; }
  bool has_parameter_gradients() const { return diff_weights || diff_bias; }
  bool is_value_axis(int axis) const { return (value_axes >> axis & 1) != 0; }
  int64_t values_per_row() const;
  // The dims, with 1 along the value axes.
  Dims dims_of_rows() const;
  // Whether a tensor has one value for each row, or fewer.
  bool is_constant_in_rows(const View& view) const;
  bool can_take(const Quantizer& offered, const Dims& dims) const;
  // The strides of src, then those of all other tensors.
  std::vector<Dims*> all_strides();

  // Collapses the value axes and the others separately, and moves the value axes to the end. Each kind keeps
  // at least one axis. Returns how many are in front. With groups, those stay as they are.
  int arrange();
  void move_axis(int from, int to);
  // Makes the channels of a group a value axis of their own.
  void split_groups();
};

struct SoftmaxProblem : RowsProblem {
  static constexpr std::array kKinds{fuseprim_softmax, fuseprim_softmax_backward};
};

struct NormalizationProblem : RowsProblem {
  static constexpr std::array kKinds{fuseprim_normalization, fuseprim_normalization_backward};
};

Summary summarize(const RowsProblem& problem);

// Refuses complex tensors, and chooses the type of t.
void settle_types(RowsProblem& problem);

// Sends t to the scratchpad in place of any quantizer, and gives what then remains to be done.
std::vector<Problem> stage_quantizer(RowsProblem& problem, ScratchpadLayout& scratchpad);

// Stages the reductions of both chains, but for those that the kernels fold.
using FoldsOutput = std::function<bool(const View& output, bool is_of_prologue)>;
std::vector<Problem> stage_reductions(RowsProblem& problem, ScratchpadLayout& scratchpad,
                                      const FoldsOutput& folds);

// Sums that a pass has left in the scratchpad, `parts` times over.
struct PartialSums {
  Dims dims;
  View first_part;
  int64_t parts;
  int64_t part_stride;
};

// Each part is row-major and starts a cache line.
PartialSums reserve_partial_sums(ScratchpadLayout& scratchpad, const Dims& dims, int64_t parts,
                                 Domain domain);

// Adds up the parts, and along the axes where `target` has the stride 0.
ReductionProblem total_of(const PartialSums& sums, const View& target, Domain domain);

// Sends a reduced output to the first part, and gives its total. The parts may then be products or extremes.
ReductionProblem fold_into_sums(Map& map, size_t output, const PartialSums& sums);

}  // namespace fuseprim::impl

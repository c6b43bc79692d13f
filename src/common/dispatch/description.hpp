#pragma once

#include <variant>

#include "common/backend.hpp"

namespace fuseprim::impl {

enum class Role : uint8_t {
  output,
  input,
  parameter,  // scales or a zero point: any dense shape will do, and only scalar alignment is promised
};

struct Argument {
  int id;
  Role role;
  fuseprim_memory_desc desc;
  // An input may be at an output's address if both have the same number here, and that is not 0.
  int elementwise_view = 0;
  // The source or an argument of the pre-ops. What those store is written before other inputs are read.
  bool is_of_pre_ops = false;
  // For integers that steer the work: what tuning gives the element at each row-major index.
  std::function<int64_t(int64_t)> sample;
};

// A box of the output, and what it starts from.
struct Piece {
  Dims origin;
  Dims dims;
  std::variant<View, double> source;
};

// A primitive's arguments, in slot order, and the problem over them.
struct Description {
  std::vector<Argument> arguments;
  std::vector<float> constants;
  Problem problem;
  // Further problems around it, and what all of these pass to each other in the scratchpad.
  std::vector<Problem> before;
  std::vector<Problem> after;
  ScratchpadLayout staged;

  bool is_empty() const;
};

// The description's constants in the device's memory; null if there are none.
std::shared_ptr<void> upload_constants(const Description& description, const Device& device);

// Builds a description, applying the rules that all primitives share. A primitive declares its tensors, adds
// its own steps, and ends with the attributes' steps.
class Describer {
 public:
  Describer(fuseprim_engine_kind_t engine, const Attributes& attributes, int output_id,
            const MemoryDesc& output, bool output_may_be_packed = false);

  const Attributes& attributes() const { return attributes_; }
  const MemoryDesc& output() const { return output_; }
  Map& epilogue() { return epilogue_; }

  void require_output_dims(int id, const MemoryDesc& desc) const;
  void require_broadcast_to_output(std::initializer_list<Dims> inputs) const;

  // Declares an input that the primitive walks in its own way; the view is over its own dims.
  View input(int id, const MemoryDesc& desc);
  // The same for one of s32 or s64 whose values steer the work.
  View steering_input(int id, const MemoryDesc& desc, std::function<int64_t(int64_t)> sample);
  // The same for one that may be the very same view as the output.
  View in_place_input(int id, const MemoryDesc& desc);
  // The same for weights, which may have been packed for this kind of primitive.
  View weights(const MemoryDesc& desc, fuseprim_primitive_kind_t consumer, int id = FUSEPRIM_ARG_WEIGHTS);
  // Declares a further output, which no attribute applies to.
  View side_output(int id, const MemoryDesc& desc);
  // Declares an input that broadcasts to the output, and may be the same view.
  View broadcast_input(int id, const MemoryDesc& desc, bool may_be_output = true);
  // Declares the scales and the zero points that the attributes give an input. They are over its own dims,
  // and the result is plain.
  Operand quantized(const View& view, int id, const MemoryDesc& desc);
  // Declares an input with those, for a primitive that reads groups and narrow types itself. Weights may have
  // been packed for `consumer`.
  Operand narrow_input(int id, const MemoryDesc& desc,
                       std::optional<fuseprim_primitive_kind_t> consumer = {});

  // These declare an input of the epilogue, and load it.
  Value load(int id, const MemoryDesc& desc) { return epilogue_.load(broadcast_input(id, desc)); }
  Value dequantize(int id, const MemoryDesc& desc);
  Value load_condition(int id, const MemoryDesc& desc);
  // Declares a further output of the epilogue, which may be the very same view as an input.
  void store(Value value, int id, const MemoryDesc& desc);
  // t times the function's derivative at `forward`.
  void append_gradient(const Eltwise& function, Value forward);

  // Declares what is added at run time to the seed or to the offset of `id`, if anything is.
  std::optional<View> added_at_runtime(fuseprim_at_runtime_t which, int id, const Seeding& seeding);
  // Draws a number for each element of a map, by its row-major index. `id` names any run-time arguments.
  Node draw(Map& map, int id, const Seeding& seeding);

  // The pre-ops, if any, as a map from the result `source` to no dst. Call it before the next.
  std::optional<Map> apply_pre_ops(int id, const View& source, const Dims& dims);
  // Appends output scales, post-ops and the output's zero point, and refuses attributes that nothing took.
  void apply_attributes();

  void run_after(Problem problem) { description_.after.push_back(std::move(problem)); }
  Description finish(Problem problem);
  // For primitives that are all expression.
  Description finish_map();
  Description finish_pieces(std::span<const Piece> pieces);

 private:
  class Chain;

  ArgName output_name() const { return {description_.arguments.front().id}; }
  View declare(int id, Role role, const MemoryDesc& desc);
  void mark_elementwise(const View& view);
  void check_layout(int id, const MemoryDesc& desc, bool may_be_packed) const;
  Operand with_parameters(const View& view, int id, const MemoryDesc& desc, const Quantization& given);
  std::optional<View> parameter(int parameter_id, const Quantization::Parameter& given, ArgName tensor,
                                const Dims& blocks);
  void apply_output_scales();
  View broadcast_over(int id, const MemoryDesc& desc, ArgName name, const Dims& dims);

  fuseprim_engine_kind_t engine_;
  const Attributes& attributes_;
  MemoryDesc output_;
  Description description_;
  Map epilogue_;
  std::vector<std::pair<Dims, int>> elementwise_views_;  // strides and bits of an element
  std::vector<Map> totals_of_nothing_;
  bool took_pre_ops_ = false;
};

// The epilogue as a problem of its own, or an empty problem if it covers no element.
MapProblem as_map_problem(Map map);

void require_condition_type(int id, const MemoryDesc& desc);

// For the tensors whose dims follow from the others'.
void require_dims(int id, const MemoryDesc& desc, const Dims& wanted);

}  // namespace fuseprim::impl

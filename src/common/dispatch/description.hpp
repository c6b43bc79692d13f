#pragma once

#include <variant>

#include "common/backend.hpp"
#include "common/problems/quantizer.hpp"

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
// its own steps, and ends with the attributes' steps. Unless it is a map, it sees no narrow type and no
// groups: tensors in the scratchpad stand in for those, and maps before and after its own problem convert
// them.
class Describer {
 public:
  Describer(fuseprim_primitive_kind_t kind, fuseprim_engine_kind_t engine, const Attributes& attributes,
            int output_id, const MemoryDesc& output);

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
  // and the result is plain unless the primitive is a map.
  Operand quantized(const View& view, int id, const MemoryDesc& desc);
  // Declares an input with those, for a primitive that reads groups and narrow types itself. Weights may have
  // been packed for `consumer`.
  Operand narrow_input(int id, const MemoryDesc& desc,
                       std::optional<fuseprim_primitive_kind_t> consumer = {});
  // These two take such an input, over its dims. The first keeps its scales and zero points, and the second
  // applies them.
  Operand plain(const Operand& operand, const Dims& dims);
  View dequantized(const Operand& operand, const Dims& dims);
  // What is staged must be as precise as t, so this tells of a tensor that is only declared later.
  void foresee(DataType type) { has_doubles_ = has_doubles_ || is_double(type); }
  // Its problems run before the primitive's own.
  Stager stager() { return {description_.staged, description_.before}; }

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
  // Appends output scales, post-ops and the output's quantization, and refuses attributes that nothing took.
  // If quantization is computed and the primitive `takes` that on, it is returned and dst is unstored.
  std::optional<Quantizer> apply_attributes(const std::function<bool(const Quantizer&)>& takes = {});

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
  View declare_input(int id, const MemoryDesc& desc, std::optional<fuseprim_primitive_kind_t> consumer = {});
  View declare_output(int id, const MemoryDesc& desc);
  // A further output of a chain or an epilogue, whose type t does not depend on.
  View observer(int id, const MemoryDesc& desc, bool is_elementwise);
  // These give the view that the primitive gets for one of the caller's.
  View readable(const View& view, const Dims& dims);
  View writable(const View& view, const Dims& dims, bool is_observer = false);
  View stage_output(const View& view, const Dims& dims, DataType type);
  DataType type_of_staged() const { return has_doubles_ ? fuseprim_f64 : fuseprim_f32; }
  std::optional<DataType> word() const;
  void declare_quantizer();
  std::optional<Quantizer> quantize_output(const std::function<bool(const Quantizer&)>& takes);
  void check_layout(int id, const MemoryDesc& desc, bool may_be_packed) const;
  Operand with_parameters(const View& view, int id, const MemoryDesc& desc, const Quantization& given,
                          Role role = Role::parameter);
  std::optional<View> parameter(int parameter_id, const Quantization::Parameter& given, ArgName tensor,
                                const Dims& blocks, Role role);
  void apply_output_scales();
  View broadcast_over(int id, const MemoryDesc& desc, ArgName name, const Dims& dims, bool is_elementwise);

  fuseprim_primitive_kind_t kind_;
  fuseprim_engine_kind_t engine_;
  const Attributes& attributes_;
  MemoryDesc output_;
  Description description_;
  Map epilogue_;
  std::vector<std::pair<Dims, int>> elementwise_views_;  // strides and bits of an element
  std::vector<Map> totals_of_nothing_;
  bool took_pre_ops_ = false;
  bool reduces_ = false;          // one of the chains does
  bool has_doubles_ = false;      // so t is f64
  bool takes_narrow_ = false;     // the epilogue will run as a map of its own
  std::optional<Groups> groups_;  // if it can be split too
  std::optional<Quantizer> quantizer_;
  std::vector<Problem> unstaging_;  // the last of all
};

// The epilogue as a problem of its own, or an empty problem if it covers no element.
MapProblem as_map_problem(Map map);

void require_condition_type(int id, const MemoryDesc& desc);

// For the tensors whose dims follow from the others'.
void require_dims(int id, const MemoryDesc& desc, const Dims& wanted);

}  // namespace fuseprim::impl

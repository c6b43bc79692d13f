#include "cpu/expression/program.hpp"

#include <bitset>
#include <cstring>
#include <optional>

#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu {
namespace {

using Instruction = TileProgram::Instruction;

// Until registers are assigned, a value is known by the number of the instruction that makes it.
using Real = int;

struct Number {
  Real real;
  std::optional<Real> imaginary;
};

constexpr int kFunctionWork = 16;

template <class T>
void repeat(T value, TileProgram::Constant& constant) {
  for (int lane = 0; lane < 2 * kGroup; ++lane)
    std::memcpy(&constant.group[lane * sizeof(T)], &value, sizeof(T));
}

// Nothing if the type cannot hold the value.
std::optional<TileProgram::Constant> constant_of(DataType type, double value) {
  if (is_complex(type)) return std::nullopt;
  std::array<double, kCacheLine> values;
  values.fill(value);
  TileProgram::Constant constant{};
  store_converter(Domain::f64, type)(values.data(), constant.group.data(), kCacheLine / size_of(type));
  load_converter(type, Domain::f64)(constant.group.data(), values.data(), kGroup);
  return values[0] == value ? std::optional(constant) : std::nullopt;
}

// One operation within one type, which then need not be widened in memory or split into parts.
struct NativeOperation {
  TileProgram::Constant constant;  // if an argument is one
  Kernel kernel;
  std::array<Value, 2> arguments;
};

std::optional<NativeOperation> match_native(const Map& map) {
  if (map.nodes.size() != 1 || map.outputs.size() != 1 || map.inputs.empty() || !map.t().is_node() ||
      is_narrow(map.inputs[0].type))
    return std::nullopt;
  Node node = map.nodes[0];
  if (node.is(fuseprim_eltwise_relu) && node.eltwise.alpha == 0)
    node = {.op = Op::binary,
            .arguments = {node.arguments[0], Value::constant(0)},
            .binary = fuseprim_binary_max};
  if (node.is(fuseprim_eltwise_logical_not))
    node = {.op = Op::binary,
            .arguments = {node.arguments[0], Value::constant(1)},
            .binary = fuseprim_binary_logical_xor};
  const DataType type = map.inputs[0].type;
  if ((node.is(fuseprim_eltwise_neg) || node.is(fuseprim_eltwise_abs)) && node.arguments[0].is_input() &&
      map.inputs.size() == 1 && size_of(type) == 2 && map.dst().type == type) {
    return NativeOperation{.kernel = half_sign_kernel(node.is(fuseprim_eltwise_neg)),
                           .arguments = {node.arguments[0], node.arguments[0]}};
  }
  if (node.op != Op::binary || std::ranges::none_of(node.arguments, &Value::is_input)) return std::nullopt;
  const DataType dst = map.dst().type;
  if (row_of(node.binary).compares ? !is_int8(dst) && dst != fuseprim_bool : dst != type) return std::nullopt;
  // A concat's other sources can give t another type than this map's tensors would.
  if (type == fuseprim_s32 && map.domain != Domain::s64) return std::nullopt;
  if (!is_integer(type) && (map.domain == Domain::f64) != is_double(type)) return std::nullopt;

  NativeOperation native{.kernel = native_binary_kernel(type, node.binary),
                         .arguments = {node.arguments[0], node.arguments[1]}};
  if (native.kernel == nullptr) return std::nullopt;
  for (const Value argument : native.arguments) {
    if (argument.is_input() && map.input(argument).type == type) continue;
    const auto constant = argument.is_constant() ? constant_of(type, argument.number) : std::nullopt;
    if (!constant) return std::nullopt;
    native.constant = *constant;
  }
  return native;
}

class Lowering {
 public:
  explicit Lowering(const Map& map) : map_(map) {}

  TileProgram run() {
    if (map_.is_copy()) {
      program_.keeps_type = true;
      store(map_.dst(), load(map_.input(map_.t())));
      return std::move(program_);
    }
    if (const std::optional<NativeOperation> native = match_native(map_)) {
      program_.keeps_type = true;
      const auto operand = [&](Value value) {
        return value.is_input() ? load(map_.input(value)) : emit(native->constant);
      };
      const Real left = operand(native->arguments[0]);
      const Real right = native->arguments[1] == native->arguments[0] ? left : operand(native->arguments[1]);
      store(map_.dst(), compute(native->kernel, left, right));
      return std::move(program_);
    }
    for (const Node& node : map_.nodes) numbers_.push_back(apply(node));
    for (size_t index = 0; index < map_.outputs.size(); ++index) {
      const View& output = map_.outputs[index];
      const Number number = read(map_.stored[index]);
      if (const auto alg = map_.reduced_by[index]) {
        fold(output, number.real, *alg);
      } else if (is_complex(output.type)) {
        store(part_of(output, false), number.real);
        store(part_of(output, true), imaginary(number));
      } else {
        store(output, number.real);
      }
    }
    return std::move(program_);
  }

 private:
  Real emit(const Instruction& instruction) {
    program_.instructions.push_back(instruction);
    return static_cast<int>(program_.instructions.size()) - 1;
  }

  Real emit(const TileProgram::Constant& constant) {
    program_.constants.push_back(constant);
    return emit(
        {.kind = Instruction::Kind::constant, .index = static_cast<int>(program_.constants.size()) - 1});
  }

  Real constant(double value) {
    TileProgram::Constant constant{};
    if (map_.domain == Domain::s64) repeat(static_cast<int64_t>(value), constant);
    if (map_.domain == Domain::f32) repeat(static_cast<float>(value), constant);
    if (map_.domain == Domain::f64) repeat(value, constant);
    return emit(constant);
  }

  int add_input(const View& view) {
    program_.inputs.push_back(view);
    program_.work += view.is_scalar() ? 0 : std::max(bits_of(view.type) / 16, 1);
    return static_cast<int>(program_.inputs.size()) - 1;
  }

  Real load(const View& view) {
    if (block_ && program_.inputs[program_.instructions[*block_].index] == view) return *block_;
    const Real value = emit({.kind = Instruction::Kind::load, .index = add_input(view)});
    if (view.slot == kBlockSlot && map_.has_reductions()) block_ = value;
    return value;
  }

  Real index(const Node& node) {
    return emit({.kind = Instruction::Kind::index,
                 .index = add_input(map_.input(node.arguments[0])),
                 .count = count_kernel(map_.domain)});
  }

  Real random(const Node& node) {
    const auto added = [&](Value value) {
      return value.is_input() ? std::optional(add_input(map_.input(value))) : std::nullopt;
    };
    program_.draws.push_back({node.draw, add_input(map_.input(node.arguments[0])), added(node.arguments[1]),
                              added(node.arguments[2]), random_kernel(map_.domain)});
    program_.work += kFunctionWork;
    return emit({.kind = Instruction::Kind::random, .index = static_cast<int>(program_.draws.size()) - 1});
  }

  // A load of a producer's own results, which no output overwrites.
  bool is_lasting_block(Real value) const {
    return value == block_ && std::ranges::count(map_.outputs, kBlockSlot, &View::slot) == 0;
  }

  void store(const View& view, Real value) {
    // A load may leave its values in the tensor, where another output could overwrite them.
    if (map_.outputs.size() > 1 && program_.instructions[value].kind == Instruction::Kind::load &&
        !is_lasting_block(value))
      value = compute(fuseprim_binary_mul, value, constant(1));
    program_.work += std::max(bits_of(view.type) / 16, 1);
    program_.instructions[value].feeds_only_kernels = false;
    program_.outputs.push_back({view, value});
  }

  void fold(const View& view, Real value, fuseprim_reduction_alg_t alg) {
    // Others may leave one value for the whole tile.
    const bool is_computed = program_.instructions[value].kind == Instruction::Kind::compute;
    store(view,
          is_computed || is_lasting_block(value) ? value : compute(fuseprim_binary_mul, value, constant(1)));
    program_.outputs.back().folds = fold_kernels(view.type, fold_of(alg));
  }

  template <class... Operands>
  Real compute(Kernel kernel, Operands... operands) {
    program_.work += size_of(type_of(map_.domain)) / 2;
    if (!has_function_) program_.slowest = static_cast<int>(program_.instructions.size());
    return emit({.kind = Instruction::Kind::compute,
                 .kernel = kernel,
                 .operand_count = sizeof...(operands),
                 .operands = {operands...}});
  }
  template <class... Operands>
  Real compute(Arithmetic operation, Operands... operands) {
    return compute(arithmetic_kernel(map_.domain, operation), operands...);
  }
  Real compute(fuseprim_binary_alg_t alg, Real left, Real right) {
    if (alg != fuseprim_binary_pow) return compute(binary_kernel(map_.domain, alg), left, right);
    return evaluate(power_kernel(map_.domain), left, right);
  }
  template <class... Operands>
  Real evaluate(Kernel kernel, Operands... operands) {
    const Real result = compute(kernel, operands...);
    program_.work += kFunctionWork;
    has_function_ = true;
    return result;
  }
  template <class... Factor>
  Real evaluate(Kernel kernel, const Eltwise& function, Real x, Factor... factor) {
    return evaluate(kernel, x, constant(function.alpha), constant(function.beta), factor...);
  }

  Real imaginary(const Number& number) { return number.imaginary ? *number.imaginary : constant(0); }

  // With a real right side.
  Number each_part(fuseprim_binary_alg_t alg, const Number& left, Real right) {
    Number result{compute(alg, left.real, right)};
    if (left.imaginary) result.imaginary = compute(alg, *left.imaginary, right);
    return result;
  }

  Number read(Value value) {
    if (value.is_constant()) return {constant(value.number)};
    if (const Node* derivative = derivative_at(value)) return {gradient(*derivative, constant(1))};
    if (value.is_node()) return numbers_[value.index];
    const View& view = map_.input(value);
    return is_complex(view.type) ? Number{load(part_of(view, false)), load(part_of(view, true))}
                                 : Number{load(view)};
  }

  Real round(Real x, DataType type) {
    if (type == type_of(map_.domain)) return x;
    program_.work += size_of(type_of(map_.domain));
    program_.instructions[x].feeds_only_kernels = false;
    return emit({.kind = Instruction::Kind::round,
                 .operand_count = 1,
                 .operands = {x},
                 .narrow = store_converter(map_.domain, type),
                 .widen = load_converter(type, map_.domain)});
  }

  Number round(const Number& x, DataType type) {
    if (!is_complex(type)) return {round(x.real, type)};
    const DataType part = part_of({.type = type}, false).type;
    return {round(x.real, part), round(imaginary(x), part)};
  }

  Real squared_magnitude(const Number& x) {
    if (!x.imaginary) return compute(fuseprim_binary_mul, x.real, x.real);
    return compute(Arithmetic::sum_of_products, x.real, x.real, *x.imaginary, *x.imaginary);
  }

  Number conjugate(Number x) {
    if (x.imaginary) x.imaginary = compute(Arithmetic::negate, *x.imaginary);
    return x;
  }

  Number multiply(const Number& left, const Number& right) {
    if (!right.imaginary) return each_part(fuseprim_binary_mul, left, right.real);
    if (!left.imaginary) return each_part(fuseprim_binary_mul, right, left.real);
    return {
        compute(Arithmetic::difference_of_products, left.real, right.real, *left.imaginary, *right.imaginary),
        compute(Arithmetic::sum_of_products, left.real, *right.imaginary, *left.imaginary, right.real)};
  }

  Number binary(fuseprim_binary_alg_t alg, const Number& left, const Number& right) {
    if (alg == fuseprim_binary_mul) return multiply(left, right);
    if (!right.imaginary) {
      if (alg == fuseprim_binary_div) return each_part(alg, left, right.real);
      return {compute(alg, left.real, right.real), left.imaginary};
    }
    if (alg != fuseprim_binary_div)
      return {compute(alg, left.real, right.real), compute(alg, imaginary(left), *right.imaginary)};
    // The imaginary part is the real part of the quotient of -i times the left side.
    const Real b = imaginary(left);
    const Real minus_a = compute(Arithmetic::negate, left.real);
    return {compute(Arithmetic::real_quotient, left.real, b, right.real, *right.imaginary),
            compute(Arithmetic::real_quotient, b, minus_a, right.real, *right.imaginary)};
  }

  double rounded(double parameter) const {
    return map_.domain == Domain::f32 ? static_cast<float>(parameter) : parameter;
  }

  // factor x^exponent
  Real power(Real x, double exponent, double factor) {
    const Real result = exponent == 1 ? x : compute(fuseprim_binary_pow, x, constant(exponent));
    return factor == 1 ? result : compute(fuseprim_binary_mul, result, constant(factor));
  }

  Number eltwise(const Eltwise& function, const Number& x) {
    switch (function.alg) {
      case fuseprim_eltwise_relu: {
        const double slope = rounded(function.alpha);
        return {compute(slope == 0 ? fuseprim_binary_max : fuseprim_binary_prelu, x.real, constant(slope))};
      }
      case fuseprim_eltwise_linear:
        return {compute(Arithmetic::multiply_add, x.real, constant(function.alpha), constant(function.beta))};
      case fuseprim_eltwise_pow: return {power(x.real, rounded(function.beta), function.alpha)};
      case fuseprim_eltwise_reciprocal: return {compute(fuseprim_binary_div, constant(1), x.real)};
      case fuseprim_eltwise_square:
      case fuseprim_eltwise_abs2: return {squared_magnitude(x)};
      case fuseprim_eltwise_abs:
        if (x.imaginary) return {compute(Arithmetic::hypotenuse, x.real, *x.imaginary)};
        return {compute(Arithmetic::magnitude, x.real)};
      case fuseprim_eltwise_neg: return conjugate({compute(Arithmetic::negate, x.real), x.imaginary});
      case fuseprim_eltwise_conj: return conjugate(x);
      default: return {evaluate(eltwise_kernel(map_.domain, function.alg), function, x.real)};
    }
  }

  // factor f'(x), in one pass
  Real gradient(const Node& derivative, Real factor) {
    const Eltwise& function = derivative.eltwise;
    const Real x = read(derivative.arguments[0]).real;
    const double exponent = rounded(function.beta);
    const double scale = exponent * rounded(function.alpha);
    // With a smaller scale, a higher power alone could overflow where the slope does not.
    const bool is_plain = (exponent >= 1 && exponent <= 2) || (exponent > 2 && std::abs(scale) >= 1);
    if (function.alg == fuseprim_eltwise_pow &&
        (exponent == 0 || (is_short_exponent(exponent) && is_plain))) {
      const Real slope = exponent == 0 ? constant(0) : power(x, exponent - 1, scale);
      return compute(fuseprim_binary_mul, factor, slope);
    }
    return evaluate(gradient_kernel(map_.domain, function.alg, function.source), function, x, factor);
  }

  const Node* derivative_at(Value value) const {
    return value.is_node() && map_.nodes[value.index].op == Op::derivative ? &map_.nodes[value.index]
                                                                           : nullptr;
  }

  Number add_scaled(Number x, double factor, const Number& y) {
    const Real scale = constant(factor);
    x.real = compute(Arithmetic::multiply_add, scale, y.real, x.real);
    if (y.imaginary) x.imaginary = compute(Arithmetic::multiply_add, scale, *y.imaginary, imaginary(x));
    return x;
  }

  Number select(Real condition, const Number& chosen, const Number& other) {
    Number result{compute(Arithmetic::select, condition, chosen.real, other.real)};
    if (chosen.imaginary || other.imaginary) {
      const Real chosen_imaginary = imaginary(chosen);
      result.imaginary = compute(Arithmetic::select, condition, chosen_imaginary, imaginary(other));
    }
    return result;
  }

  Number apply(const Node& node) {
    // A derivative waits for its reader, which usually has a factor for it.
    if (node.op == Op::derivative) return {};
    if (node.op == Op::index) return {index(node)};
    if (node.op == Op::random) return {random(node)};
    if (const Node* derivative = node.is(fuseprim_binary_mul) ? derivative_at(node.arguments[1]) : nullptr)
      return {gradient(*derivative, read(node.arguments[0]).real)};
    std::array<Number, 3> x{};
    for (size_t index = 0; index < node.arguments.size(); ++index) x.at(index) = read(node.arguments[index]);
    switch (node.op) {
      case Op::eltwise: return eltwise(node.eltwise, x[0]);
      case Op::binary: return binary(node.binary, x[0], x[1]);
      case Op::add_scaled: return add_scaled(x[0], node.scale, x[1]);
      case Op::select: return select(x[0].real, x[1], x[2]);
      default: return round(x[0], node.type);
    }
  }

  const Map& map_;
  std::vector<Number> numbers_;  // of the nodes so far
  TileProgram program_;
  std::optional<Real> block_;  // a producer's results, which reductions and dst take from one load
  bool has_function_ = false;
};

// Reuses the lowest free register, so that a chain stays in the same few cache lines.
void assign_registers(TileProgram& program, int row_axis) {
  std::vector<Instruction>& code = program.instructions;
  std::vector<size_t> last_use(code.size());
  for (size_t position = 0; position < code.size(); ++position) {
    for (int operand = 0; operand < code[position].operand_count; ++operand)
      last_use[code[position].operands[operand]] = position;
  }
  for (const TileProgram::Output& output : program.outputs) last_use[output.source] = code.size();

  std::bitset<TileProgram::kMostRegisters> is_taken;
  int next_kept = 0;
  for (size_t position = 0; position < code.size(); ++position) {
    Instruction& instruction = code[position];
    for (int operand = 0; operand < instruction.operand_count; ++operand) {
      const Real value = instruction.operands[operand];
      instruction.operands[operand] = code[value].result;
      if (last_use[value] == position) is_taken.reset(code[value].result);
    }
    if (instruction.kind == Instruction::Kind::load && next_kept < TileProgram::kKeptRegisters &&
        program.inputs[instruction.index].strides[row_axis] == 0) {
      instruction.result = next_kept++;
    } else {
      instruction.result = TileProgram::kKeptRegisters;
      while (is_taken.test(instruction.result)) ++instruction.result;
      is_taken.set(instruction.result);
    }
    program.registers = std::max(program.registers, instruction.result + 1);
  }
  for (TileProgram::Output& output : program.outputs) output.source = code[output.source].result;
}

}  // namespace

TileProgram lower(const Map& map, int row_axis) {
  TileProgram program = Lowering(map).run();
  assign_registers(program, row_axis);
  return program;
}

}  // namespace fuseprim::impl::cpu

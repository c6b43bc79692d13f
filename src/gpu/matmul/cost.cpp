#include "gpu/matmul/cost.hpp"

#include "gpu/matmul/candidates.hpp"

namespace fuseprim::impl::gpu {
namespace {

double distinct_bytes(const Dims& dims, const View& view) {
  double bytes = size_of(view.type);
  for (int axis = 0; axis < dims.size(); ++axis)
    bytes *= view.strides[axis] == 0 ? 1 : static_cast<double>(dims[axis]);
  return bytes;
}

double bytes_of_operand(const MatmulProblem& problem, const View& operand, int k_from_end) {
  Dims dims = problem.epilogue.dims;
  dims.from_end(k_from_end) = problem.k;
  return distinct_bytes(dims, operand);
}

double vendor_time(const DeviceFacts& device, const MatmulProblem& problem, const Modes& modes,
                   double result_bytes) {
  const DataType type = multiplied_types(problem, device).first;
  // Its s8 kernels for Hopper are those for the generation before.
  const double slowness = type == fuseprim_s8 && device.architecture == 90 ? 2 : 1;
  // Sizes that are not even multiples of a vector get kernels that read element by element.
  const bool is_ragged =
      size_of(type) == 2 && (problem.n() % 8 != 0 || problem.k % 8 != 0) && problem.n() > 1;
  const double multiplying = (is_ragged ? 5 : slowness) *
                             multiply_time(device, type, allows_tf32(problem, modes), multiply_adds(problem));
  // It falls well short of the memory's rate when the whole result is smaller than one of its tiles.
  const bool is_tiny = problem.epilogue.dims.product() < int64_t{64} * 64;
  const double moving = (is_ragged ? 3.6
                         : is_tiny ? 1.8
                                   : 1.08) *
                        memory_time(device, operand_bytes(problem) + result_bytes);
  // However small the result, it takes a while to walk along K, or to split it and add up the parts.
  const double walking = std::min(static_cast<double>(problem.k) / 400, 4.0);
  const double starting = type == fuseprim_f32 ? 3 : 1;
  // However small a matrix of a batch is, a block takes this long over it.
  constexpr double kMatrixTime = 0.38;
  const double matrices = bytes_of_operand(problem, problem.weights, 1) / size_of(problem.weights.type) /
                          static_cast<double>(problem.k * problem.n());
  return kLaunchTime + starting +
         std::max({multiplying, moving, walking, matrices * kMatrixTime / device.multiprocessors}) +
         0.2 * std::min(multiplying, moving) + walking / 4;
}

}  // namespace

double memory_time(const DeviceFacts& device, double bytes) {
  return bytes / (0.9 * device.memory_bytes_per_us);
}

double multiply_time(const DeviceFacts& device, DataType type, bool tf32, double multiply_adds) {
  const bool is_data_center = device.architecture % 10 == 0 && device.architecture <= 100;
  const double half_rate = !is_data_center             ? 512
                           : device.architecture == 80 ? 1024
                           : device.architecture == 90 ? 2048
                                                       : 4096;
  double per_cycle = half_rate * 2 / size_of(type);
  if (type == fuseprim_f32 && !tf32) per_cycle = device.architecture == 80 ? 64 : 128;
  if (type == fuseprim_f64) per_cycle = is_data_center ? 64 : 2;
  // Under such load the clock falls to stay within the power limit.
  constexpr double kSustained = 0.76;
  return multiply_adds / (kSustained * per_cycle * device.multiprocessors * device.cycles_per_us);
}

double operand_bytes(const MatmulProblem& problem) {
  return bytes_of_operand(problem, problem.src, 0) +
         problem.factors() * bytes_of_operand(problem, problem.weights, 1);
}

double epilogue_bytes(const Map& epilogue) {
  double bytes = 0;
  for (const View& output : epilogue.outputs) bytes += distinct_bytes(epilogue.dims, output);
  for (const View& input : epilogue.inputs)
    bytes += input.is_index() ? 0 : distinct_bytes(epilogue.dims, input);
  return bytes;
}

double multiply_adds(const MatmulProblem& problem) {
  return static_cast<double>(problem.epilogue.dims.product()) * static_cast<double>(problem.k);
}

double estimate_cublaslt(const Plan& plan, const MatmulProblem& problem, const Modes& modes) {
  const Map& epilogue = problem.epilogue;
  if (multiplied_types(problem, facts_of(plan)) != std::pair(problem.src.type, problem.weights.type) ||
      !as_product(epilogue.dims, problem.k, problem.src, problem.weights, epilogue.dst()))
    return kNeverFastest;
  return vendor_time(facts_of(plan), problem, modes, epilogue_bytes(epilogue));
}

double estimate_general(const Plan& plan, const MatmulProblem& problem, const Modes& modes) {
  const DeviceFacts& device = facts_of(plan);
  const double result_bytes =
      static_cast<double>(problem.epilogue.dims.product()) * size_of(problem.accumulator());
  // Where the batch does not merge into one dimension, src is copied for each matrix.
  const Dims& dims = problem.epilogue.dims;
  const bool merges =
      as_product(dims, problem.k, problem.src, problem.weights, ScratchpadLayout().reserve(dims, fuseprim_u8))
          .has_value();
  const double copied_bytes =
      merges ? 0 : multiply_adds(problem) / static_cast<double>(problem.n()) * size_of(problem.src.type);
  const auto converting = [&](const View& operand, int k_from_end, DataType type) {
    const double elements = bytes_of_operand(problem, operand, k_from_end) / size_of(operand.type);
    return operand.type == type
               ? 0
               : kLaunchTime + 1.3 * memory_time(device, elements * (size_of(operand.type) + size_of(type)));
  };
  const auto [src_type, weights_type] = multiplied_types(problem, device);
  return converting(problem.src, 0, src_type) + converting(problem.weights, 1, weights_type) +
         vendor_time(device, problem, modes, result_bytes) + kLaunchTime +
         memory_time(device, 2 * copied_bytes) +
         1.3 * memory_time(device, result_bytes + epilogue_bytes(problem.epilogue));
}

}  // namespace fuseprim::impl::gpu

#include "harness/checker.hpp"

#include <sstream>

#include "harness/settings.hpp"
#include "reference/formula.hpp"

namespace fuseprim::test {
namespace {

std::string text_of(const dims& index) {
  std::string text;
  for (const dim position : index) text += (text.empty() ? "" : ", ") + std::to_string(position);
  return "(" + text + ")";
}

std::string describe_element(const Inputs& inputs, const dims& sizes, const dims& index, int part, Real value,
                             const Range& t) {
  std::ostringstream out;
  out.precision(inputs.arithmetic.type() == f32 ? 10 : 20);
  out << (part == 1 ? "the imaginary part at " : "the value at ") << text_of(index) << " is " << value
      << ", but t is ";
  if (t.has_numbers()) out << "in [" << t.lo << ", " << t.hi << "]" << (t.nan ? " or " : "");
  out << (t.nan ? "NaN" : "") << "; elementwise inputs there, by id:";
  const auto broadcasts = [](dim own, dim wanted) { return own == wanted || own == 1; };
  for (const auto& [id, tensor] : inputs.problem.tensors) {
    if (tensor.combined > 1 || tensor.sizes.size() > sizes.size()) continue;
    if (std::equal(tensor.sizes.rbegin(), tensor.sizes.rend(), sizes.rbegin(), broadcasts)) {
      out << " " << id << ": " << inputs.buffer(id).at(index);
    }
  }
  return out.str();
}

bool is_expected(const Problem& problem, const std::vector<Real>& listed, size_t position, Real value) {
  if (listed.empty()) return true;
  const Real expected = listed[position % listed.size()];
  if (std::isnan(expected)) return std::isnan(value);
  return value == expected || std::abs(value - expected) <= problem.expected_within;
}

std::string stray_write(const Buffer& before, const Buffer& after) {
  Buffer restored = after;
  restored.copy_elements(before);
  if (restored.bytes == before.bytes) return "";
  const dim offset =
      std::ranges::mismatch(restored.bytes, before.bytes).in1 - restored.bytes.begin() - before.origin();
  return "byte " + std::to_string(offset) + " from the output's address is no element, but was written";
}

std::string name_output(const Problem& problem, int id) {
  return id == problem.output_id ? "" : "in the output with id " + std::to_string(id) + ", ";
}

std::string find_fault(const engine& on, const Problem& problem, const std::vector<primitive>& candidates,
                       const Buffers& buffers) {
  const stream queue(on);
  struct Versions {
    std::vector<Buffer> outputs;
    std::vector<std::string> plans;
  };
  std::map<int, Versions> by_id;
  for (const primitive& candidate : candidates) {
    const Execution execution(on, queue, problem, candidate.desc(), buffers);
    execution.run(candidate, queue);
    const std::string plan = "\n" + candidate.desc().plan();
    if (const std::string damage = execution.damage(queue); !damage.empty()) return damage + plan;
    // What the outputs should be then depends on the version's own scales.
    if (problem.computes(arg::scales(problem.output_id))) {
      if (const std::string fault = judge_outputs(problem, buffers, execution, queue); !fault.empty())
        return fault + plan;
      continue;
    }
    for (const auto& [id, tensor] : problem.tensors) {
      if (!problem.writes(id)) continue;
      Buffer output = execution.output(queue, id);
      if (std::ranges::count(by_id[id].outputs, output.bytes, &Buffer::bytes) != 0) continue;
      by_id[id].outputs.push_back(std::move(output));
      by_id[id].plans.push_back(plan);
    }
  }
  for (const auto& [id, versions] : by_id) {
    const std::vector<std::string> faults = judge(problem, buffers, versions.outputs, id);

    for (size_t which = 0; which < faults.size(); ++which) {
      if (!faults[which].empty()) return name_output(problem, id) + faults[which] + versions.plans[which];
    }
  }
  return "";
}

bool calls_nvidia_library(const primitive& candidate) {
  const std::string plan = candidate.desc().plan();
  return plan.find("launch: cuBLASLt") != std::string::npos ||
         plan.find("launch: cuDNN") != std::string::npos || plan.find("launch: cuFFT") != std::string::npos;
}

// Large problems are there for their sizes, and listed values leave nothing to vary.
std::vector<Fill> fills_for(const Problem& problem) {
  dim drawn = 0;
  for (const auto& [id, tensor] : problem.arguments()) {
    if (tensor.values.empty() &&
        (!problem.receives_t(id) || problem.reads_output() || problem.tensors.size() == 1)) {
      drawn += product_of(tensor.sizes);
    }
  }
  if (drawn == 0) return {Fill::dense};
  if (drawn > 100'000)
    return {Fill::small_integers, problem.passes_addresses ? Fill::special_values : Fill::dense};
  return {Fill::small_integers, Fill::dense, Fill::special_values};
}

}  // namespace

std::vector<primitive> candidates_for(const engine& on, const Problem& problem, const std::string& only) {
  const primitive_desc chosen = problem.describe(on, only);
  std::vector<primitive> candidates{primitive(chosen)};
  if (product_of(problem.output().sizes) == 0) return candidates;
  const auto force = [&](const std::string& name) {
    try {
      candidates.emplace_back(problem.describe(on, name));
    } catch (const error& declined) {
      if (declined.status() != status::unimplemented) throw;
    }
  };
  for (const std::string& name : on.implementations(chosen.kind())) {
    if (!only.empty() && name != only) continue;
    if (name != chosen.implementation()) force(name);
    for (uint64_t variant = 1; variant <= setting("FUSEPRIM_TEST_VARIANTS", 0); ++variant)
      force(name + " #" + std::to_string(variant));
  }
  return candidates;
}

std::vector<std::string> judge(const Problem& problem, const Buffers& buffers,
                               const std::vector<Buffer>& outputs, int id) {
  const Inputs inputs(problem, buffers);
  const Reference reference = problem.receives_t(id) || problem.computes(id)
                                  ? inputs.result(id)
                                  : problem.operation.side_outputs.at(id)(inputs);
  std::vector<Real> listed;
  if (id == problem.output_id) listed = problem.expected;
  if (const PostOp* store = problem.store_to(id)) listed = store->expected;
  const Buffer& before = buffers.at(id);
  if (problem.computes(id)) listed = before.tensor().values;
  const data_type type = part_of(before.tensor().type);
  std::vector<std::string> faults(outputs.size());
  std::vector<dim> wrong(outputs.size());
  size_t position = 0;
  for_each_index(before.tensor().sizes, [&](const dims& index) {
    const Number t = reference(index);
    const dim first = before.position_of(index);
    for (int part = 0; part < before.parts(); ++part, ++position) {
      const Range& range = part == 0 ? t.real : t.imaginary;
      for (size_t which = 0; which < outputs.size(); ++which) {
        const Real value = outputs[which].at(first + part);
        const bool allowed =
            t.copied && !range.nan ? range.contains(value) : inputs.arithmetic.may_store(range, type, value);
        if ((allowed && is_expected(problem, listed, position, value)) || wrong[which]++ > 0) continue;
        faults[which] = (allowed ? "unlike the listed result, " : "") +
                        describe_element(inputs, before.tensor().sizes, index, part, value, range);
      }
    }
  });
  for (size_t which = 0; which < outputs.size(); ++which) {
    faults[which] = wrong[which] == 0 ? stray_write(before, outputs[which])
                                      : std::to_string(wrong[which]) + " of " + std::to_string(position) +
                                            " values are wrong: " + faults[which];
  }
  return faults;
}

std::string judge_outputs(const Problem& problem, Buffers buffers, const Execution& execution,
                          const stream& queue) {
  // Computed zero points follow from the scales as they came out, and the main output from both.
  std::vector ids{arg::scales(problem.output_id), arg::zero_point(problem.output_id)};
  for (const auto& [id, tensor] : problem.tensors) {
    if (!problem.computes(id)) ids.push_back(id);
  }
  for (const int id : ids) {
    if (!problem.writes(id) || !buffers.contains(id)) continue;
    const Buffer output = execution.output(queue, id);
    if (const std::string fault = judge(problem, buffers, {output}, id)[0]; !fault.empty())
      return name_output(problem, id) + fault;
    if (problem.computes(id)) buffers.at(id) = output;
  }
  return "";
}

std::string find_fault(const engine& on, const Problem& problem, uint64_t seed, const std::string& only) {
  try {
    std::vector<primitive> candidates = candidates_for(on, problem, only);
    if (setting("FUSEPRIM_TEST_OWN_KERNELS", 0) != 0) std::erase_if(candidates, calls_nvidia_library);
    for (const Fill fill : fills_for(problem)) {
      const std::string fault = find_fault(on, problem, candidates, filled_buffers(problem, fill, seed));
      if (!fault.empty()) return std::string("with ") + name_of(fill) + ", " + fault;
    }
  } catch (const error& failure) {
    return std::string("a call failed: ") + failure.what();
  }
  return "";
}

}  // namespace fuseprim::test

#include "subgraph.hpp"

#include <sstream>
#include <tuple>

#include "recently_used.hpp"

namespace fuseprim::extension {
namespace {

// What is kept for models that have no lasting operator, whose end MXNet does not announce. Neither holds
// tensors.
constexpr size_t kIdleJsonBytes = size_t{8} << 20;
constexpr size_t kIdleNodes = 8192;

using SubgraphKey = std::tuple<std::string, Options, std::string, int>;
using ProgramKey = std::pair<const Subgraph*, Signature>;

RecentlyUsed<SubgraphKey, Subgraph>& subgraphs() {
  static auto& cache = *new RecentlyUsed<SubgraphKey, Subgraph>(
      kIdleJsonBytes, [](const SubgraphKey& key, const Subgraph&) { return std::get<0>(key).size(); });
  return cache;
}

RecentlyUsed<ProgramKey, const Program>& programs() {
  static auto& cache = *new RecentlyUsed<ProgramKey, const Program>(
      kIdleNodes, [](const ProgramKey&, const Program& program) { return program.nodes; });
  return cache;
}

// optimize_for does not tell parameters from data. These are the endings by which MXNet's initializers know
// them.
bool is_parameter(const mx::Node& variable) {
  const std::string name = Attributes(variable.attrs).text("argName");
  return std::ranges::any_of(
      std::initializer_list<const char*>{"weight", "bias", "gamma", "beta", "mean", "var"},
      [&](const char* ending) { return name.ends_with(ending); });
}

fuseprim::engine engine_of(const mx::MXContext& context) {
  static auto& engines = *new RecentlyUsed<std::pair<engine_kind, int>, fuseprim::engine>(SIZE_MAX);
  const auto key = context.dev_type == "gpu" ? std::pair(engine_kind::cuda, context.dev_id)
                                             : std::pair(engine_kind::cpu, 0);
  return *engines.get(key, [&] { return std::make_shared<fuseprim::engine>(key.first, key.second); });
}

std::string text_of(const dims& sizes) {
  std::string text;
  for (const dim size : sizes) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

}  // namespace

std::shared_ptr<Subgraph> Subgraph::find(const std::string& json, const Options& options,
                                         const mx::MXContext& context) {
  return subgraphs().get({json, options, context.dev_type, context.dev_id},
                         [&] { return std::make_shared<Subgraph>(json, options, context); });
}

void Subgraph::release(std::shared_ptr<Subgraph> subgraph) {
  const Subgraph* const released = subgraph.get();
  subgraph.reset();
  subgraphs().drop_if([&](const SubgraphKey&, const Subgraph& kept) { return &kept == released; });
}

Subgraph::Subgraph(const std::string& json, const Options& options, const mx::MXContext& context)
    : options_(options), engine_(engine_of(context)) {
  parse(*std::unique_ptr<mx::Graph>(mx::Graph::fromString(json)));
}

// Whoever holds a program holds its subgraph too, so none is left.
Subgraph::~Subgraph() {
  programs().drop_if([&](const ProgramKey& key, const Program&) { return key.first == this; });
}

void Subgraph::parse(const mx::Graph& graph) {
  std::unordered_map<const mx::Node*, size_t> numbers;
  for (size_t number = 0; number < graph.size(); ++number) {
    const mx::Node& given = *graph.getNode(number);
    numbers[&given] = number;
    Node node{given.name};
    if (is_variable(given)) {
      node.is_parameter = is_parameter(given);
      node.is_frozen = options_.packs_weights && node.is_parameter;
      variables_.push_back(number);
    } else {
      node.lowering = lowering_of(given.op, Attributes(given.attrs));
      if (inference_only_node_.empty() && differs_in_training(given.op, Attributes(given.attrs))) {
        inference_only_node_ = given.name + " (" + given.op + ")";
      }
    }
    for (const mx::NodeEntry& input : given.inputs) {
      Node& source = nodes_[node.inputs.emplace_back(numbers.at(input.node))];
      if (!is_product(given.op) || node.inputs.size() != 2) source.is_frozen = false;
    }
    nodes_.push_back(std::move(node));
  }
  for (const mx::NodeEntry& output : graph.outputs) {
    if (output.entry != 0)
      throw Unsupported("only the first output of " + output.node->name + " is computed");
    outputs_.push_back(numbers.at(output.node));
  }
}

Signature Subgraph::signature_of(const std::vector<mx::MXTensor>& inputs) const {
  Signature signature;
  signature.reserve(inputs.size());
  for (const mx::MXTensor& input : inputs) {
    if (input.stype != mx::kDefaultStorage) {
      throw std::invalid_argument(
          "input " + nodes_[variables_.at(signature.size())].name +
          " is sparse: declare its variable with stype, and its readers stay with MXNet");
    }
    signature.emplace_back(input.shape, input.dtype);
  }
  return signature;
}

Stamps Subgraph::stamps_of(const std::vector<mx::MXTensor>& inputs) const {
  Stamps stamps;
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (nodes_[variables_.at(input)].is_frozen)
      stamps.emplace_back(inputs[input].data_ptr, inputs[input].verID);
  }
  return stamps;
}

std::shared_ptr<const Program> Subgraph::program_for(const std::vector<mx::MXTensor>& inputs,
                                                     const stream& queue,
                                                     std::shared_ptr<const Program> latest) const {
  const Signature signature = signature_of(inputs);
  const Stamps stamps = stamps_of(inputs);
  if (latest && latest->signature == signature && latest->stamps == stamps) return latest;
  // Its packed weights go before new ones come.
  latest.reset();
  const auto make = [&] { return std::make_shared<const Program>(translate(inputs, queue)); };
  return stamps.empty() ? programs().get({this, signature}, make) : make();
}

Program Subgraph::translate(const std::vector<mx::MXTensor>& inputs, const stream& queue) const {
  const graph whole(engine_, primitive_attr().set_scratchpad_mode(scratchpad_mode::user));
  Program program{.signature = signature_of(inputs), .stamps = stamps_of(inputs), .nodes = nodes_.size()};
  std::unordered_map<size_t, Tensor> results;
  for (size_t input = 0; input < variables_.size(); ++input) {
    const Node& node = nodes_[variables_[input]];
    const mx::MXTensor& given = inputs.at(input);
    const std::optional<data_type> type = floating_type(given.dtype);
    if (!type) {
      throw std::invalid_argument("input " + node.name +
                                  " is not float32, float64 or float16: give optimize_for " +
                                  "its arguments, and operators of other types stay with MXNet");
    }
    const memory_desc desc(given.shape, *type);
    results.emplace(variables_[input], node.is_frozen ? whole.add_constant({engine_, desc, given.data_ptr})
                                                      : whole.add_input_like(desc));
    if (!node.is_frozen) program.inputs.push_back(input);
  }
  for (size_t number = 0; number < nodes_.size(); ++number) {
    const Node& node = nodes_[number];
    if (!node.lowering) continue;
    Inputs operands;
    for (const size_t input : node.inputs) operands.push_back(results.at(input));
    results.emplace(number, node.lowering({whole, engine_, options_.nan, node.name}, operands));
  }
  for (const size_t output : outputs_) {
    whole.add_output(results.at(output));
    program.output_sizes.push_back(results.at(output).dims());
  }
  whole.compile(queue);
  program.plan = whole.plan();
  report(program);
  return program;
}

void Subgraph::report(const Program& program) const {
  if (!options_.reports) return;
  std::string prefix = "planned for";
  for (size_t input = 0; input < variables_.size(); ++input) {
    if (!nodes_[variables_[input]].is_parameter) prefix += " " + text_of(program.signature[input].first);
  }
  std::istringstream lines(prefix + ": " + program.plan.text());
  for (std::string line; std::getline(lines, line);) options_.report(line);
  for (const Node& node : nodes_) {
    if (node.inputs.size() > 1 && nodes_[node.inputs[1]].is_frozen)
      options_.report("froze the weights of " + node.name);
  }
}

}  // namespace fuseprim::extension

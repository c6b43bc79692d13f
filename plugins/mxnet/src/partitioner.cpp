// Chooses the nodes that go into subgraphs. MXNet then joins neighbours wherever that makes no cycle.
#include <map>
#include <unordered_set>

#include "interface.hpp"
#include "operators.hpp"
#include "options.hpp"

namespace fuseprim::extension {
namespace {

using Nodes = std::unordered_set<const mx::Node*>;

// Types are only inferred if optimize_for is given arguments. An unknown one counts as floating.
bool is_floating(const mx::NodeEntry& entry) {
  const dims types = Attributes(entry.node->attrs).integers(MX_STR_DTYPE);
  return entry.entry >= std::ssize(types) || types[entry.entry] < 0 || floating_type(types[entry.entry]);
}

bool is_declared_sparse(const mx::Node& node) {
  const Attributes attributes(node.attrs);
  if (is_variable(node)) return attributes.integer("__storage_type__", 0) > 0;
  return node.op == "cast_storage" && attributes.text("stype") != "default";
}

// A selector goes by the numbers of nodes. A list of supported operators would go by their names, which Gluon
// repeats.
class Selector final : public mx::CustomOpSelector {
 public:
  Selector(const mx::Graph& graph, const Options& options) : is_taken_(graph.size()) {
    for (size_t id = 0; id < graph.size(); ++id) {
      const mx::Node& node = *graph.getNode(id);
      if (is_declared_sparse(node)) sparse_.insert(&node);
      if (is_variable(node)) continue;
      try {
        take(node);
        is_taken_[id] = true;
      } catch (const Unsupported& reason) {
        options.report("left " + node.name + " (" + node.op + "): " + reason.what());
      }
    }
  }

  bool Select(int id) override { return is_taken_.at(id); }
  bool SelectInput(int /*id*/, int input) override { return Select(input); }
  bool SelectOutput(int /*id*/, int output) override { return Select(output); }

 private:
  void take(const mx::Node& node) {
    lowering_of(node.op, Attributes(node.attrs));
    for (const mx::NodeEntry& input : node.inputs) {
      if (sparse_.contains(input.node)) {
        if (!is_product(node.op)) sparse_.insert(&node);
        throw Unsupported("an input may be sparse");
      }
      if (!is_floating(input)) throw Unsupported("an input is not float32, float64 or float16");
    }
    if (is_view(node.op) && !taken_.contains(node.inputs.at(0).node)) {
      throw Unsupported("it is free in MXNet, which also makes its input");
    }
    taken_.insert(&node);
  }

  std::vector<bool> is_taken_;
  Nodes taken_;
  Nodes sparse_;
};

void require_known_options(const Attributes::Map& options) {
  for (const auto& [name, value] : options) {
    // That rules out MXNet's own dedup_subgraph, with which it can refer to outputs that do not exist.
    if (std::ranges::count(kOptionNames, name) == 0) {
      throw std::invalid_argument("optimize_for takes the options report, nan and pack_weights, got " + name);
    }
  }
}

}  // namespace

// These two throw. MXNet shows no message for a partitioner that fails, but it raises an exception's in
// Python.
mx::MXReturnValue create_selector(const mx::Graph* graph, mx::CustomOpSelector** selector,
                                  const Attributes::Map& options) {
  require_known_options(options);
  // MXNet never frees a selector, and is done with one before it asks for the next.
  thread_local std::unique_ptr<Selector> latest;
  latest = std::make_unique<Selector>(*graph, Options(Attributes(options)));
  *selector = latest.get();
  return mx::MX_SUCCESS;
}

mx::MXReturnValue review_subgraph(const mx::Graph* subgraph, int id, bool* accept,
                                  const Attributes::Map& options, Attributes::Map* attributes) {
  std::map<std::string, int> counts;
  for (size_t index = 0; index < subgraph->size(); ++index) {
    if (const mx::Node& node = *subgraph->getNode(index); !is_variable(node)) ++counts[node.op];
  }
  std::string took;
  for (const auto& [op, count] : counts)
    took += (took.empty() ? "" : ", ") + std::to_string(count) + " " + op;
  Options(Attributes(options)).report("subgraph " + std::to_string(id) + " took " + took);
  (*attributes)["took"] = took;
  for (const char* name : kOptionNames) {
    if (options.contains(name)) (*attributes)[name] = options.at(name);
  }
  *accept = true;
  return mx::MX_SUCCESS;
}

}  // namespace fuseprim::extension

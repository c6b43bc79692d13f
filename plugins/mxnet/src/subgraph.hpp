// One of the partitioner's subgraphs on one device, with a Program for each set of input shapes.
#pragma once

#include "interface.hpp"
#include "operators.hpp"
#include "options.hpp"

namespace fuseprim::extension {

// The sizes and MXNet's type of each input.
using Signature = std::vector<std::pair<dims, int>>;
// The address of each frozen input, and MXNet's count of the writes to it.
using Stamps = std::vector<std::pair<const void*, size_t>>;

// A subgraph as a compiled graph, for one signature.
struct Program {
  graph_plan plan;
  Signature signature;
  Stamps stamps;
  // MXNet's inputs that are arguments of the plan. The others are frozen, and are its constants.
  std::vector<size_t> inputs;
  std::vector<dims> output_sizes;
  size_t nodes = 0;
};

class Subgraph {
 public:
  // Without static_shape, Gluon makes a new operator for every call. So subgraphs are kept here.
  static std::shared_ptr<Subgraph> find(const std::string& json, const Options& options,
                                        const mx::MXContext& context);

  // Says that a model of this subgraph is gone. Unless another holds it, it goes with its programs.
  static void release(std::shared_ptr<Subgraph> subgraph);

  Subgraph(const std::string& json, const Options& options, const mx::MXContext& context);
  Subgraph(const Subgraph&) = delete;
  Subgraph& operator=(const Subgraph&) = delete;
  ~Subgraph();

  // `latest`, which may be null, is the caller's last one. A program with frozen weights is kept by nobody
  // else.
  std::shared_ptr<const Program> program_for(const std::vector<mx::MXTensor>& inputs, const stream& queue,
                                             std::shared_ptr<const Program> latest) const;

  const fuseprim::engine& engine() const { return engine_; }
  // A node that MXNet computes in another way in training mode. Empty if there is none.
  const std::string& inference_only_node() const { return inference_only_node_; }

 private:
  struct Node {
    std::string name;
    // Empty for a variable.
    Lowering lowering;
    std::vector<size_t> inputs;
    bool is_parameter = false;
    // Under pack_weights, a parameter that only products read, as their weights.
    bool is_frozen = false;
  };

  void parse(const mx::Graph& graph);
  Program translate(const std::vector<mx::MXTensor>& inputs, const stream& queue) const;
  Signature signature_of(const std::vector<mx::MXTensor>& inputs) const;
  Stamps stamps_of(const std::vector<mx::MXTensor>& inputs) const;
  void report(const Program& program) const;

  Options options_;
  fuseprim::engine engine_;
  // Inputs come before their readers.
  std::vector<Node> nodes_;
  std::vector<size_t> variables_;
  std::vector<size_t> outputs_;
  std::string inference_only_node_;
};

}  // namespace fuseprim::extension

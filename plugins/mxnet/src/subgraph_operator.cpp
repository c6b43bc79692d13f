// The operator that MXNet runs in place of a subgraph.
#include <mutex>

#include "subgraph.hpp"
#include "training_mode.hpp"
#include "workspace.hpp"

namespace fuseprim::extension {
namespace {

// MXNet repeats every message that it was ever given with each failure, so one is written over.
mx::MXReturnValue fail(const char* message) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  static std::stringstream& latest = mx::MXerrorMsgs::get()->add(__FILE__, __LINE__);
  latest.str(std::string("fuseprim: ") + message);
  return mx::MX_FAIL;
}

template <class Body>
mx::MXReturnValue guarded(Body body) {
  try {
    body();
    return mx::MX_SUCCESS;
  } catch (const std::exception& error) {
    return fail(error.what());
  }
}

class SubgraphOperator final : public mx::CustomStatefulOp {
 public:
  explicit SubgraphOperator(std::shared_ptr<Subgraph> subgraph) : subgraph_(std::move(subgraph)) {}
  SubgraphOperator(const SubgraphOperator&) = delete;
  SubgraphOperator& operator=(const SubgraphOperator&) = delete;

  // An operator serves either one call, or its model for as long as that lives.
  ~SubgraphOperator() override {
    program_.reset();
    if (calls_ > 1) Subgraph::release(std::move(subgraph_));
  }

  mx::MXReturnValue Forward(std::vector<mx::MXTensor>* inputs, std::vector<mx::MXTensor>* outputs,
                            const mx::OpResource& resource) override {
    return guarded([&] { forward(*inputs, *outputs, resource); });
  }

  mx::MXReturnValue Backward(std::vector<mx::MXTensor>*, std::vector<mx::MXTensor>*,
                             const mx::OpResource&) override {
    return fail("a partitioned model is for inference and has no gradient: train it before optimize_for");
  }

 private:
  void forward(const std::vector<mx::MXTensor>& inputs, const std::vector<mx::MXTensor>& outputs,
               const mx::OpResource& resource) {
    ++calls_;
    if (is_training() && !subgraph_->inference_only_node().empty()) {
      throw std::invalid_argument(
          "a partitioned model is for inference, and " + subgraph_->inference_only_node() +
          " was called in training mode: use autograd.pause(), or the model without optimize_for");
    }
    const engine& on = subgraph_->engine();
    const stream queue(on, on.kind() == engine_kind::cuda ? resource.get_cuda_stream() : nullptr);
    program_ = subgraph_->program_for(inputs, queue, std::move(program_));
    if (!std::ranges::equal(program_->output_sizes, outputs, {}, {}, &mx::MXTensor::shape)) {
      throw std::logic_error("the shapes of a subgraph's outputs are not those that MXNet inferred");
    }
    std::vector<const void*> addresses;
    addresses.reserve(inputs.size() + outputs.size());
    for (const size_t input : program_->inputs) addresses.push_back(inputs[input].data_ptr);
    for (const mx::MXTensor& output : outputs) addresses.push_back(output.data_ptr);
    program_->plan.execute(queue, addresses, workspace_.take(program_->plan.scratchpad_size(), on, resource));
  }

  std::shared_ptr<Subgraph> subgraph_;
  // MXNet never runs one operator twice at once, so these need no lock.
  std::shared_ptr<const Program> program_;
  Workspace workspace_;
  size_t calls_ = 0;
};

}  // namespace

// NOLINTBEGIN(performance-unnecessary-value-param): the signature is MXNet's.
mx::MXReturnValue create_operator(const Attributes::Map& attributes, const mx::MXContext& context,
                                  const std::vector<std::vector<unsigned>>& /*shapes*/,
                                  std::vector<int> /*types*/, mx::CustomStatefulOp** state) {
  return guarded([&] {
    // MXNet registers the operator after `initialize`, and looks for its dispatcher after this call.
    watch_training_mode(kOperatorName);
    const Options options{Attributes(attributes)};
    *state = mx::CustomStatefulOp::create<SubgraphOperator>(
        Subgraph::find(attributes.at(MX_STR_SUBGRAPH_SYM_JSON), options, context));
  });
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace fuseprim::extension

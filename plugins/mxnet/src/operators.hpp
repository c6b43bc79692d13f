// The operators that the extension takes. The partitioner and the translation both go by lowering_of.
#pragma once

#include <functional>

#include "attributes.hpp"
#include "builder.hpp"

namespace fuseprim::extension {

using Inputs = std::vector<Tensor>;
// Turns the inputs of a node into its result.
using Lowering = std::function<Tensor(const Builder&, const Inputs&)>;

// Each throws Unsupported for attributes that it does not take.
Lowering lowering_of(const std::string& op, const Attributes& attributes);

// Empty for any other operator.
Lowering lower_elementwise(const std::string& op, const Attributes& attributes);

Lowering lower_convolution(const Attributes& attributes);
Lowering lower_fully_connected(const Attributes& attributes);
Lowering lower_batch_norm(const Attributes& attributes);

// Whether the operator's second input is weights.
inline bool is_product(const std::string& op) { return op == "Convolution" || op == "FullyConnected"; }

// Whether the operator moves no data in MXNet's inference.
bool is_view(const std::string& op);

// Whether MXNet's result depends on the training mode. The lowerings give that of inference.
bool differs_in_training(const std::string& op, const Attributes& attributes);

// The scalar as MXNet computes with it, in the type of the tensor.
double rounded(double scalar, data_type type);
// A negative axis counts from the end.
size_t axis_of(dim axis, const Tensor& tensor);
// Throws Unsupported unless the attribute `layout` puts the channels first.
void require_channels_first(const Attributes& attributes);

}  // namespace fuseprim::extension

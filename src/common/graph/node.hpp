#pragma once

#include "common/dispatch/call.hpp"
#include "common/graph/formula.hpp"

namespace fuseprim::impl::graph {

struct Access {
  TensorId tensor;
  bool reads;
  bool writes;
};

struct Binding : Access {
  int id;
};

// The type that a node computes in. Nodes join only where that changes for neither.
enum class Arithmetic : uint8_t {
  small_integers,  // exact in any type
  integers,
  f32,
  f64,
  other,
};

// One call of a primitive. A *map* is only a formula. Any other has the caller's attributes as they were
// given, and fusion adds formulas around it.
struct Node {
  std::optional<Call> call;
  std::vector<int> ids;  // of the call's tensors; 0 for those that are null
  Attributes attributes;
  std::vector<Binding> bindings;
  Formula before;  // unless it is empty, it stands for the binding of the source
  Formula after;   // likewise, for that of the main output
  Arithmetic arithmetic = Arithmetic::other;
  bool is_constant = false;        // it runs once, when the graph is compiled
  std::vector<std::string> names;  // of the caller's operations that it stands for

  bool is_gone() const { return !call && after.empty(); }
  bool is_map() const { return !call && !after.empty(); }
  // A map with one load and one store, and nothing else.
  bool is_conversion() const {
    return is_map() && after.terms.size() == 2 && after.terms[0].kind == Term::Kind::load &&
           after.terms[1].kind == Term::Kind::store;
  }
  bool is(fuseprim_primitive_kind_t kind) const { return call && call->kind == kind; }
  fuseprim_primitive_kind_t kind() const { return call ? call->kind : fuseprim_primitive_kind_t{}; }
  template <class Type>
  Type parameter(int index) const {
    return call->parameter<Type>(index);  // NOLINT(bugprone-unchecked-optional-access)
  }
  // kNoTensor if it has no such binding.
  TensorId tensor(int id) const;
  void bind(int id, TensorId tensor, bool writes = false);
  void unbind(int id);
  // The tensor that gets the operation's result as it is, if that is all that happens to the result.
  TensorId plain_result() const;
  // No attribute changes its values.
  bool has_plain_attributes() const;
  // The same but for its weights' scales and zero points.
  bool quantizes_only_weights() const;
  std::vector<Access> accesses() const;
  void stand_for(const Node& other) { names.insert(names.end(), other.names.begin(), other.names.end()); }
  std::string name() const;
  // All that tells it from another, but for its tensors.
  void add_key(std::string& key) const;
};

// The argument that a primitive's pre-ops run on, or 0 if it takes none.
int source_id_of(fuseprim_primitive_kind_t kind);

// A map that copies, between tensors of one type.
Node copy_node(const Tensors& tensors, TensorId from, TensorId to);

}  // namespace fuseprim::impl::graph

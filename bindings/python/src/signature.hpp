#pragma once

#include <string>
#include <vector>

#include "array.hpp"

namespace fuseprim::python {

// An array as a planner sees it. `slot` is its place among the call's arrays.
struct Tensor : Array {
  int slot;
};

// An int that is likely to differ in the next call. `slot` is its place among those of the call.
struct RuntimeInt {
  nb::int_ value;
  int slot = 0;
};

// One walk over a call's arguments, which finds its arrays and builds its cache key. It knows no primitive:
// every value but an array's address, a RuntimeInt and the stream goes into the key, so no plan can outlive
// its premises.
class Signature {
 public:
  enum class Purpose { lookup, planning };

  Signature(nb::handle planner, nb::handle arguments, const nb::dict& options, Purpose purpose);

  std::string key;
  std::vector<Array> arrays;   // `out`, if given, is first; the first decides the library and the device
  bool writes = false;         // to any of them
  nb::object stream;           // null unless given
  std::vector<nb::int_> ints;  // of each RuntimeInt

  // For planning only: a Tensor for each array, copies of the arguments that hold those, and the objects
  // whose addresses are in the key.
  std::vector<nb::object> tensors;
  nb::object planner_arguments;
  nb::object planner_options;
  std::vector<nb::object> identities;

 private:
  nb::object visit(nb::handle value, int depth);
  nb::object visit_sequence(const nb::tuple& items, int depth);
  nb::object visit_dict(const nb::dict& items, int depth);
  nb::object visit_array(nb::handle object, Kind library, bool written);
  void place(Array& array) const;
  void add_overlaps();
  void add_values(const Array& array, const char* address, int axis);
  void add_text(nb::handle text);
  void add_identity(nb::handle object);
  template <class Value>
  void add(const Value& value) {
    key.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  bool planning_;
};

}  // namespace fuseprim::python

#include "signature.hpp"

#include <algorithm>

namespace fuseprim::python {
namespace {

// Scales of the highest rank, as nested lists in a post-op's keywords, fit. A list that holds itself does
// not.
constexpr int kMaxDepth = FUSEPRIM_MAX_NDIMS + 4;
constexpr dim kMaxHostValues = 1 << 20;

bool is_name(nb::handle key, const char* name) {
  return PyUnicode_CompareWithASCIIString(key.ptr(), name) == 0;
}

bool stands_for_array(Kind kind) { return is_array(kind) || kind == Kind::traced; }

// Which item of a chain's entry is written, or -1: the array of ("store", array) or ("reduce", alg, array).
int written_item(const nb::tuple& items, int depth) {
  if (depth != 1 || items.size() < 2 || !PyUnicode_Check(items[0].ptr())) return -1;
  const size_t index = is_name(items[0], "store") ? 1 : is_name(items[0], "reduce") ? 2 : items.size();
  return index < items.size() && stands_for_array(kind_of(items[index])) ? static_cast<int>(index) : -1;
}

// A host such as PyTorch may change it between calls, and a plan divides its work for one number.
int cpu_thread_count() {
  static const engine& cpu = *new engine(engine_kind::cpu);
  return cpu.thread_count();
}

}  // namespace

Signature::Signature(nb::handle planner, nb::handle arguments, const nb::dict& options, Purpose purpose)
    : planning_(purpose == Purpose::planning) {
  key.reserve(512);
  arrays.reserve(4);
  add_identity(planner);

  nb::object out;
  for (const auto [name, value] : options) {
    if (value.is_none()) continue;
    if (is_name(name, "out")) out = visit_array(value, kind_of(value), /*written=*/true);
    if (is_name(name, "stream")) stream = nb::borrow(value);
  }
  planner_arguments = visit(arguments, 0);

  if (planning_) planner_options = nb::dict();
  if (planning_ && out) planner_options["out"] = out;
  for (const auto [name, value] : options) {
    if (value.is_none() || is_name(name, "out") || is_name(name, "stream")) continue;
    add_text(name);
    const bool written = is_name(name, "scales_out") || is_name(name, "zero_points_out");
    const nb::object copy = written ? visit_array(value, kind_of(value), written) : visit(value, 0);
    if (planning_) planner_options[name] = copy;
  }
  if (writes) add_overlaps();
  if (!arrays.empty() && arrays[0].device == kHost) add(cpu_thread_count());
}

nb::object Signature::visit(nb::handle value, int depth) {
  if (depth > kMaxDepth) refuse("an argument's lists are nested too deeply");
  PyObject* object = value.ptr();
  if (value.is_none() || PyBool_Check(object) || PyType_Check(object)) {
    add_identity(value);
    return nb::borrow(value);
  }
  if (PyUnicode_Check(object)) {
    add_text(value);
  } else if (PyLong_Check(object)) {
    int64_t whole = 0;
    key += 'i';
    if (nb::try_cast(value, whole)) {
      key += '=';
      add(whole);
    } else {
      add_text(nb::str(value));
    }
  } else if (PyTuple_Check(object) || PyList_Check(object) || PyRange_Check(object)) {
    return visit_sequence(nb::tuple(value), depth);
  } else if (PyDict_Check(object)) {
    return visit_dict(nb::borrow<nb::dict>(value), depth);
  } else if (PyFloat_CheckExact(object)) {
    key += 'f';
    add(PyFloat_AS_DOUBLE(object));
  } else if (const Kind kind = kind_of(value); stands_for_array(kind)) {
    return visit_array(value, kind, /*written=*/false);
  } else if (kind == Kind::record) {
    static const nb::handle parts = PyUnicode_InternFromString("_parts");
    add_identity(value.type());
    const nb::object fields = visit_sequence(nb::cast<nb::tuple>(value.attr(parts)), depth + 1);
    return planning_ ? value.type()(*fields) : fields;
  } else if (kind == Kind::dtype || nb::isinstance<memory_desc>(value)) {
    add_identity(value);
  } else if (kind == Kind::numpy_scalar) {
    return visit(value.attr("item")(), depth + 1);
  } else if (PyComplex_Check(object) || PyFloat_Check(object)) {
    key += 'c';
    add(PyComplex_Check(object));
    add(PyComplex_AsCComplex(object));
  } else if (nb::isinstance<RuntimeInt>(value)) {
    key += 'r';
    ints.push_back(nb::cast<const RuntimeInt&>(value).value);
    if (planning_) return nb::cast(RuntimeInt{ints.back(), static_cast<int>(ints.size()) - 1});
  } else {
    nb::raise_type_error("expected a NumPy, PyTorch or CuPy array, a number, a name or a list, got %s",
                         nb::inst_name(value).c_str());
  }
  return nb::borrow(value);
}

nb::object Signature::visit_sequence(const nb::tuple& items, int depth) {
  nb::object copies;
  if (planning_) copies = nb::list();
  key += '(';
  const int written = written_item(items, depth);
  for (int index = 0; const nb::handle item : items) {
    const nb::object copy =
        index++ == written ? visit_array(item, kind_of(item), /*written=*/true) : visit(item, depth + 1);
    if (planning_) nb::borrow<nb::list>(copies).append(copy);
  }
  key += ')';
  return copies;
}

nb::object Signature::visit_dict(const nb::dict& items, int depth) {
  nb::object copies;
  if (planning_) copies = nb::dict();
  key += '{';
  for (const auto [name, value] : items) {
    if (!PyUnicode_Check(name.ptr()))
      nb::raise_type_error("a dict's keys must be strings, got %s", nb::inst_name(name).c_str());
    add_text(name);
    const nb::object copy = visit(nb::borrow(value), depth + 1);
    if (planning_) copies[name] = copy;
  }
  key += '}';
  return copies;
}

// Host arrays of any library mix. Arrays on a GPU do not, since each library has its own current stream.
void Signature::place(Array& array) const {
  const Array& first = arrays.front();
  array.by_value = !array.written && !array.nibbles && array.device == kHost && first.device != kHost &&
                   array.elements() <= kMaxHostValues;
  if (array.by_value) return;
  if (array.device != first.device) {
    refuse("the arrays are on different devices: " + device_name(first.device) + " and " +
           device_name(array.device));
  }
  if (array.device != kHost && array.library != first.library) {
    refuse("one call cannot take both PyTorch's and CuPy's arrays on a GPU; convert with from_dlpack()");
  }
}

// This comes last, since a store follows the arrays that it may overwrite.
void Signature::add_overlaps() {
  for (const Array& output : arrays) {
    if (!output.written) continue;
    for (Array& array : arrays) {
      if (&array != &output) array.overlap = std::max(array.overlap, overlap_of(array, output));
    }
  }
  for (const Array& array : arrays) key += static_cast<char>(array.overlap);
  for (size_t slot = 0; slot < tensors.size(); ++slot)
    nb::cast<Tensor&>(tensors[slot]).overlap = arrays[slot].overlap;
}

nb::object Signature::visit_array(nb::handle object, Kind library, bool written) {
  Array array = library == Kind::traced ? read_traced(object) : read_array(object, library);
  array.written = written;
  writes = writes || written;
  if (!arrays.empty()) place(array);
  key += 'a';
  add<ArrayTraits>(array);
  key.append(reinterpret_cast<const char*>(array.shape.data()), array.rank * sizeof(dim));
  key.append(reinterpret_cast<const char*>(array.strides.data()), array.rank * sizeof(dim));
  if (array.by_value && array.address != nullptr) add_values(array, array.address, 0);
  arrays.push_back(std::move(array));
  if (!planning_) return {};
  return tensors.emplace_back(nb::cast(Tensor{arrays.back(), static_cast<int>(arrays.size()) - 1}));
}

void Signature::add_values(const Array& array, const char* address, int axis) {
  if (axis == array.rank) {
    key.append(address, array.item_size);
    return;
  }
  for (dim index = 0; index < array.shape[axis]; ++index) {
    add_values(array, address + index * array.strides[axis] * array.item_size, axis + 1);
  }
}

void Signature::add_text(nb::handle text) {
  Py_ssize_t size = 0;
  const char* chars = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (chars == nullptr) throw nb::python_error();
  key += 's';
  add(size);
  key.append(chars, size);
}

void Signature::add_identity(nb::handle object) {
  key += '@';
  add(reinterpret_cast<uintptr_t>(object.ptr()));
  if (planning_) identities.push_back(nb::borrow(object));
}

}  // namespace fuseprim::python

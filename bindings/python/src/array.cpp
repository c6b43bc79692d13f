#include "array.hpp"

// Only NumPy's inline accessors are used, whose fields have never moved.
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/ndarraytypes.h>

#include "enums.hpp"
#include "exchange.hpp"
#include "torch_api.hpp"

namespace fuseprim::python {
namespace {

// Remembers what a function of fuseprim._libraries said about the last few objects.
template <class Answer>
class Memo {
 public:
  explicit Memo(const char* function) : function_(function) {}

  Answer operator()(nb::handle question) {
    for (const auto& [asked, answer] : entries_) {
      if (asked.is(question)) return static_cast<Answer>(answer);
    }
    const auto answer =
        nb::cast<Answer>(nb::module_::import_("fuseprim._libraries").attr(function_)(question));
    auto& entry = entries_[next_++ % entries_.size()];
    // The reference keeps another object from taking this one's address.
    std::exchange(entry, {question.inc_ref(), static_cast<int>(answer)}).first.dec_ref();
    return answer;
  }

 private:
  const char* function_;
  std::array<std::pair<nb::handle, int>, 64> entries_{};
  size_t next_ = 0;
};

Memo<int> kind_of_type("kind_of");
Memo<data_type> data_type_of("data_type_of");

void set_type(Array& array, nb::handle dtype) {
  array.type = data_type_of(dtype);
  array.item_size = row_of(array.type).bits / 8;
}

void set_rank(Array& array, size_t rank) {
  if (rank > FUSEPRIM_MAX_NDIMS) {
    refuse("an array has " + std::to_string(rank) + " dimensions, but the limit is " +
           std::to_string(FUSEPRIM_MAX_NDIMS));
  }
  array.rank = rank;
}

void set_layout(Array& array, nb::handle given_shape, nb::handle given_strides) {
  const auto shape = nb::cast<nb::tuple>(given_shape);
  const auto strides = nb::cast<nb::tuple>(given_strides);
  set_rank(array, shape.size());
  for (int axis = 0; axis < array.rank; ++axis) {
    array.shape[axis] = nb::cast<dim>(shape[axis]);
    array.strides[axis] = nb::cast<dim>(strides[axis]);
  }
}

void convert_byte_strides(Array& array) {
  for (int axis = 0; axis < array.rank; ++axis) {
    dim& stride = array.strides[axis];
    if (stride % array.item_size != 0 && array.shape[axis] > 1) {
      refuse("an array's stride of " + std::to_string(stride) + " bytes is not aligned to its elements of " +
             std::to_string(array.item_size) + "; copy it first");
    }
    stride /= array.item_size;
  }
}

PyArrayObject* as_numpy(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

void read_numpy(Array& array) {
  PyArrayObject* source = as_numpy(array.object);
  set_type(array, reinterpret_cast<PyObject*>(PyArray_DESCR(source)));
  set_rank(array, PyArray_NDIM(source));
  std::copy_n(PyArray_DIMS(source), array.rank, array.shape.begin());
  std::copy_n(PyArray_STRIDES(source), array.rank, array.strides.begin());
  convert_byte_strides(array);
  if (!PyArray_ISALIGNED(source)) refuse("an array is not aligned to its elements; copy it first");
  array.writable = PyArray_ISWRITEABLE(source);
}

bool is_true(nb::handle value) { return value.is(Py_True); }

bool is_complex(const Array& array) { return row_of(array.type).kind == detail::type_kind::complex; }

Alignment alignment_of(const Array& array) {
  const auto address = reinterpret_cast<uintptr_t>(array.address);
  if (address % kPromisedAlignment == 0) return Alignment::promised;
  return address % (array.item_size / (is_complex(array) ? 2 : 1)) == 0 ? Alignment::scalar : Alignment::none;
}

void read_torch_attributes(Array& array) {
  const nb::handle tensor = array.object;
  if (is_true(tensor.attr(NAME("is_cuda")))) {
    array.device = nb::cast<int16_t>(tensor.attr(NAME("get_device"))());
  } else if (!is_true(tensor.attr(NAME("is_cpu")))) {
    refuse(
        nb::str("a tensor is on {}, but the engines are cpu and cuda").format(tensor.attr("device")).c_str());
  }
  set_type(array, tensor.attr(NAME("dtype")));
  set_layout(array, tensor.attr(NAME("shape")), tensor.attr(NAME("stride"))());
  // Unlike the C interface, this method raises the error of a tensor that has no storage.
  array.address = reinterpret_cast<char*>(nb::cast<uintptr_t>(tensor.attr(NAME("data_ptr"))()));
}

[[noreturn]] void refuse_without_memory(const std::string& reason) {
  refuse("a tensor has no memory that holds its values: " + reason);
}

// A tensor's address is only its storage's plus an offset, whatever has become of that storage.
void check_storage(Array& array) {
  const Storage storage = storage_of(array.object);
  dim last = storage.offset;
  for (int axis = 0; axis < array.rank; ++axis) {
    if (array.shape[axis] == 0) return;
    last += (array.shape[axis] - 1) * array.strides[axis];
  }
  const dim needed = (last + 1) * array.item_size;
  const bool is_null = array.address == nullptr ||
                       reinterpret_cast<intptr_t>(array.address) == storage.offset * array.item_size;
  if (!is_null && needed <= storage.bytes) return;
  if (is_true(array.object.attr("_is_zerotensor")())) {
    array.zeros = true;
    array.writable = false;
    array.address = nullptr;
  } else if (needed <= storage.bytes) {
    refuse_without_memory("its storage has no data, as under torch.func.functionalize");
  } else {
    refuse_without_memory("it needs " + std::to_string(needed) + " bytes, but its storage has " +
                          std::to_string(storage.bytes));
  }
}

void read_torch(Array& array) {
  const nb::handle tensor = array.object;
  if (!read_through_exchange(array)) {
    try {
      read_torch_attributes(array);
    } catch (nb::python_error& failure) {
      if (!failure.matches(PyExc_RuntimeError)) throw;
      nb::raise_from(
          failure, PyExc_RuntimeError,
          "a tensor has no memory of its own: only dense ones outside torch.func's transforms have "
          "a data pointer into strided storage");
    }
  }
  check_storage(array);
  array.requires_grad = is_true(tensor.attr(NAME("requires_grad")));
  array.negated = is_true(tensor.attr(NAME("is_neg"))());
  array.conjugated = is_complex(array) && is_true(tensor.attr(NAME("is_conj"))());
}

void read_cupy(Array& array) {
  const nb::handle source = array.object;
  array.device = nb::cast<int16_t>(source.attr(NAME("data")).attr(NAME("device_id")));
  set_type(array, source.attr(NAME("dtype")));
  set_layout(array, source.attr(NAME("shape")), source.attr(NAME("strides")));
  convert_byte_strides(array);
}

nb::tuple parts_of(nb::handle nibbles) { return nb::cast<nb::tuple>(nibbles.attr(NAME("_parts"))); }

// The bytes are checked at each call, since their owner can reshape them.
Array read_nibbles(nb::handle object) {
  const nb::tuple parts = parts_of(object);
  Array array = read_array(parts[0]);
  const auto axis = nb::cast<int16_t>(parts[2]);
  const auto spare = nb::cast<int16_t>(parts[3]);
  if (array.type != data_type::u8 || axis >= array.rank || (axis < 0 && array.rank != 0) ||
      (axis >= 0 && array.shape[axis] < spare)) {
    refuse("the bytes of Nibbles have changed their type or their shape");
  }
  if (axis >= 0 && array.shape[axis] > 1 && array.strides[axis] != 1 && array.elements() != 0) {
    refuse("the bytes of Nibbles must be dense along axis " + std::to_string(axis) +
           ", which has two elements a byte, but their stride is " + std::to_string(array.strides[axis]) +
           "; wrap them as they are stored, and transpose the Nibbles");
  }
  array.nibbles = nb::borrow(object);
  array.type = data_type_of(parts[1]);
  array.nibble_axis = axis;
  array.spare_nibbles = spare;
  return array;
}

}  // namespace

dim Array::elements() const {
  dim count = 1;
  for (int axis = 0; axis < rank; ++axis) count *= shape[axis];
  return count;
}

memory_desc Array::desc() const {
  dims sizes(shape.begin(), shape.begin() + rank);
  dims steps(strides.begin(), strides.begin() + rank);
  if (nibble_axis >= 0) {
    for (dim& step : steps) step *= 2;
    steps[nibble_axis] = 1;
    sizes[nibble_axis] = 2 * sizes[nibble_axis] - spare_nibbles;
  }
  return {sizes, type, steps};
}

Kind kind_of(nb::handle object) { return static_cast<Kind>(kind_of_type(object.type())); }

char* address_of(nb::handle array, Kind library) {
  if (kind_of(array) == Kind::nibbles) return address_of(parts_of(array)[0], library);
  if (library == Kind::numpy) return PyArray_BYTES(as_numpy(array));
  if (library == Kind::torch) return data_of(array);
  return reinterpret_cast<char*>(nb::cast<uintptr_t>(array.attr(NAME("data")).attr(NAME("ptr"))));
}

Array read_array(nb::handle object, Kind library) {
  if (library == Kind::nibbles) return read_nibbles(object);
  Array array;
  array.object = nb::borrow(object);
  array.library = library;
  switch (library) {
    case Kind::numpy: read_numpy(array); break;
    case Kind::torch: read_torch(array); break;
    case Kind::cupy: read_cupy(array); break;
    default:
      nb::raise_type_error("expected a NumPy, PyTorch or CuPy array, got %s", nb::inst_name(object).c_str());
  }
  if (library != Kind::torch) array.address = address_of(object, library);
  array.alignment = alignment_of(array);
  return array;
}

Array read_array(nb::handle object) { return read_array(object, kind_of(object)); }

Array read_traced(nb::handle object) {
  const nb::object facts = object.attr(NAME("_facts"))();
  const auto desc = nb::cast<memory_desc>(facts[0]);
  Array array;
  array.object = nb::borrow(object);
  array.type = desc.data_type();
  array.item_size = (row_of(array.type).bits + 7) / 8;
  array.rank = desc.dims().size();
  std::ranges::copy(desc.dims(), array.shape.begin());
  std::ranges::copy(desc.strides(), array.strides.begin());
  array.address = reinterpret_cast<char*>(nb::cast<uintptr_t>(facts[1]));
  array.device = nb::cast<int16_t>(facts[2]);
  array.library = static_cast<Kind>(nb::cast<int>(facts[3]));
  array.writable = nb::cast<bool>(facts[4]);
  array.alignment = Alignment::promised;
  return array;
}

std::string device_name(int device) { return device == kHost ? "cpu" : "cuda:" + std::to_string(device); }

}  // namespace fuseprim::python

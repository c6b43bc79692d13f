#include "exchange.hpp"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <optional>

#include "torch_api.hpp"

namespace fuseprim::python {
namespace {

DLPackDLTensorFromPyObjectNoSync find_reader(nb::handle tensor_type) {
  constexpr const char* kCapsuleName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(tensor_type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kCapsuleName) == 0) return nullptr;
  const auto* table =
      static_cast<const DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName));
  return table->header.version.major == DLPACK_MAJOR_VERSION ? table->dltensor_from_py_object_no_sync
                                                             : nullptr;
}

constexpr int tag(int code, int bits) { return code << 8 | bits; }

std::optional<data_type> type_of(DLDataType type) {
  switch (tag(type.code, type.bits)) {
    case tag(kDLFloat, 64): return data_type::f64;
    case tag(kDLFloat, 32): return data_type::f32;
    case tag(kDLFloat, 16): return data_type::f16;
    case tag(kDLBfloat, 16): return data_type::bf16;
    case tag(kDLFloat8_e4m3fn, 8): return data_type::f8_e4m3;
    case tag(kDLFloat8_e5m2, 8): return data_type::f8_e5m2;
    case tag(kDLFloat8_e8m0fnu, 8): return data_type::e8m0;
    case tag(kDLInt, 64): return data_type::s64;
    case tag(kDLInt, 32): return data_type::s32;
    case tag(kDLInt, 8): return data_type::s8;
    case tag(kDLUInt, 8): return data_type::u8;
    case tag(kDLBool, 8): return data_type::boolean;
    case tag(kDLComplex, 64): return data_type::c64;
    case tag(kDLComplex, 128): return data_type::c128;
    default: return std::nullopt;
  }
}

}  // namespace

bool read_through_exchange(Array& array) {
  static const DLPackDLTensorFromPyObjectNoSync read = find_reader(array.object.type());
  if (read == nullptr) return false;
  DLTensor tensor;
  if (read(array.object.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return false;
  }
  const std::optional<data_type> type = type_of(tensor.dtype);
  const bool on_gpu = tensor.device.device_type == kDLCUDA;
  if (!type || tensor.ndim > FUSEPRIM_MAX_NDIMS || (!on_gpu && tensor.device.device_type != kDLCPU))
    return false;
  if ((type == data_type::s8 || type == data_type::u8) && !is_surely_8_bit(array.object)) return false;
  array.device = on_gpu ? tensor.device.device_id : kHost;
  array.type = *type;
  array.item_size = tensor.dtype.bits / 8;
  array.rank = tensor.ndim;
  std::copy_n(tensor.shape, array.rank, array.shape.begin());
  std::copy_n(tensor.strides, array.rank, array.strides.begin());
  array.address = static_cast<char*>(tensor.data) + tensor.byte_offset;
  return true;
}

}  // namespace fuseprim::python

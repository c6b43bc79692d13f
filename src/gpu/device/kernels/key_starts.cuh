// Finds where each key's entries begin, by a search in its own list.
#include "expression/loop.cuh"
#include "kernels/indexed/search.cuh"

FP_KERNEL(parameters) {
  follow_previous_kernel(parameters.loop);
  const Loop& loop = parameters.loop;
  const Index key = thread_number();
  if (key >= loop.row_length) return;
  const Index first = divide(key, parameters.span) * parameters.length;
  loop.address<kTensorAt[0]>()[key] = static_cast<TypeOf<kTensorAt[0].type>>(
      first_above(loop.address<kConfig.keys>(), first, first + parameters.length, key - 1));
}

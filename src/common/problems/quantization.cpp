#include "common/problems/quantization.hpp"

#include "common/candidate.hpp"

namespace fuseprim::impl {

void add_reorder(Plan& plan, const Dims& dims, const Operand& src, const View& dst) {
  if (!src.is_plain() || is_narrow(dst.type)) fail(fuseprim_unimplemented, "groups or a narrow type");
  Map map(dims, dst);
  map.t() = map.dequantize(src);
  settle_domain(map, {});
  add_best(plan, MapProblem{.maps = {map}}, {.is_sample = plan.is_sample()});
}

}  // namespace fuseprim::impl

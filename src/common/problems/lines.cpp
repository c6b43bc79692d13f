#include "common/problems/lines.hpp"

namespace fuseprim::impl {

int checked_axis(int axis, const Dims& dims) {
  require(axis >= -dims.size() && axis < dims.size(), "axis ", axis, " is outside the dims ", dims);
  return axis < 0 ? axis + dims.size() : axis;
}

void arrange_lines(Map& map, int axis, const std::vector<View*>& views, bool follows_dst) {
  std::vector<Dims*> strides = map.all_strides();
  auto place = follows_dst ? strides.end() : strides.begin();
  for (View* view : views) place = strides.insert(place, &view->strides) + 1;

  std::vector<Dims*> lists = strides;
  lists.push_back(&map.dims);
  std::vector<int64_t> of_axis;
  for (Dims* list : lists) {
    of_axis.push_back((*list)[axis]);
    list->erase(axis);
  }
  collapse(map.dims, strides);
  for (size_t index = 0; index < lists.size(); ++index) lists[index]->push_back(of_axis[index]);
}

Domain exact_domain(DataType type) {
  if (is_integer(type) && size_of(type) > 2) return Domain::s64;
  return is_double(type) ? Domain::f64 : Domain::f32;
}

}  // namespace fuseprim::impl

#include "common/problems/nibbles.hpp"

#include <map>

namespace fuseprim::impl {
namespace {

bool holds_nibbles(const View& view) { return is_nibble(view.type); }

// The indices along an axis that are even, or those that are odd.
Map every_other(const Map& map, int axis, int first) {
  Map part = map.slice(axis, first, (map.dims[axis] + 1 - first) / 2);
  for (Dims* strides : part.all_strides()) (*strides)[axis] *= 2;
  return part;
}

// The same copy in larger elements, each of which is `count` of these.
Map in_units(const Map& copy, int64_t count, DataType unit) {
  const auto retyped = [&](View view) {
    view.type = unit;
    for (int axis = 0; axis < view.strides.size() - 1; ++axis) view.strides[axis] /= count;
    return view;
  };
  Dims dims = copy.dims;
  dims.back() /= count;
  return collapsed(Map(dims, retyped(copy.dst())).reading(retyped(copy.input(copy.t()))));
}

// A copy that keeps pairs together moves bytes, and one that keeps a whole word together moves that.
Map in_whole_bytes(Plan& plan, const Map& map) {
  if (!map.is_copy() || !has_paired_nibbles(map.input(map.t()))) return map;
  const int inner = map.dims.size() - 1;
  for (const DataType word : {fuseprim_s32, fuseprim_s64}) {
    const int count = bits_of(word) / 4;
    const std::array views{map.dst(), map.input(map.t())};
    const auto has_words = [&](const View& view) { return plan.has_vectors(view, inner, count); };
    if (map.dims.back() != count || !std::ranges::all_of(views, has_words)) continue;
    for (const View& view : views) plan.rely_on_vectors(view, count);
    return in_units(map, count, word);
  }
  return in_units(map, 2, fuseprim_u8);
}

class Passes {
 public:
  explicit Passes(Plan& plan) : plan_(plan) {}

  void add(const Map& given) {
    if (std::ranges::none_of(given.outputs, holds_nibbles)) return by_halves_[0].push_back(given);
    const Map map = collapsed(given);
    const int inner = map.dims.size() - 1;
    const int64_t head = std::ranges::find_if(map.outputs, holds_nibbles)->is_odd ? 1 : 0;
    const int64_t end = head + (map.dims.back() - head) / 2 * 2;
    const Map pairs = map.slice(inner, head, end - head);
    const auto is_paired = [](const View& view) { return !holds_nibbles(view) || has_paired_nibbles(view); };
    if (end == head || !std::ranges::all_of(pairs.outputs, is_paired)) return add_halves(map);
    by_halves_[0].push_back(in_whole_bytes(plan_, pairs));
    if (head != 0) add_halves(map.slice(inner, 0, 1));
    if (end != map.dims.back()) add_halves(map.slice(inner, end, 1));
  }

  std::vector<std::vector<Map>> take() {
    std::vector<std::vector<Map>> passes;
    passes.reserve(by_halves_.size());
    for (auto& [halves, maps] : by_halves_) passes.push_back(std::move(maps));
    return passes;
  }

 private:
  // Once all its strides are even, an output has only low halves or only high ones.
  void add_halves(const Map& map) {
    uint64_t halves = 0;
    for (const View& output : map.outputs) {
      if (!holds_nibbles(output)) continue;
      halves = 2 * halves + (output.is_odd ? 1 : 0);
      const auto odd = std::ranges::find_if(output.strides, [](int64_t stride) { return stride % 2 != 0; });
      if (odd == output.strides.end()) continue;
      for (const int first : {0, 1})
        add_halves(every_other(map, static_cast<int>(odd - output.strides.begin()), first));
      return;
    }
    by_halves_[halves].push_back(map);
  }

  Plan& plan_;
  std::map<uint64_t, std::vector<Map>> by_halves_;  // with a bit for each output that has high halves
};

}  // namespace

bool has_paired_nibbles(const View& view) {
  return holds_nibbles(view) && !view.is_odd && !view.strides.empty() && view.strides.back() == 1 &&
         std::all_of(view.strides.begin(), view.strides.end() - 1,
                     [](int64_t stride) { return stride % 2 == 0; });
}

bool writes_pairs(const Map& map) { return std::ranges::any_of(map.outputs, has_paired_nibbles); }

std::vector<std::vector<Map>> nibble_passes(Plan& plan, std::span<const Map> maps) {
  Passes passes(plan);
  for (const Map& map : maps) passes.add(map);
  return passes.take();
}

}  // namespace fuseprim::impl

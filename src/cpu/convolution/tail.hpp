#pragma once

#include "cpu/convolution/windows.hpp"

namespace fuseprim::impl::cpu::convolution {

// An epilogue that the kernels can apply as their Tail.
class TailPlan {
 public:
  // The epilogue is over [outer, batch, spatial..., lanes].
  static std::optional<TailPlan> match(const Epilogue& epilogue, const Boxes& boxes);

  static int64_t buffer_bytes(int64_t lanes) { return 3 * round_up(lanes, kGroup) * size_of(fuseprim_f32); }
  // For the lanes from `origin` on.
  Tail at(Slots slots, const Dims& origin, int64_t lanes, char* buffer) const;

 private:
  struct PerLane {
    float constant;
    std::optional<View> view;
  };
  // In the order in which they apply.
  enum Place : uint8_t { first_scale, bias, second_scale, addend, clamp, end };

  bool add(const Epilogue& epilogue, const Step& step);
  bool take(Place place);

  int next_ = first_scale;
  std::array<PerLane, 3> per_lane_{{{1}, {0}, {1}}};
  std::optional<View> addend_;
  float addend_scale_ = 1;
  Clamp clamp_;
  View dst_;
  std::vector<int64_t> addend_rows_;
  std::vector<int64_t> dst_rows_;
  Mover mover_ = mover(sizeof(float));
};

}  // namespace fuseprim::impl::cpu::convolution

#include "cpu/expression/tail.hpp"

#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu {
namespace {

bool has_dense_lanes(const Map& epilogue, const View& view) {
  return view.type == fuseprim_f32 && (view.strides.back() == 1 || epilogue.dims.back() == 1);
}

}  // namespace

std::optional<TailPlan> TailPlan::match(const Map& epilogue, int row_axes, const RowOffsets& offsets) {
  if (epilogue.domain != Domain::f32 || !has_dense_lanes(epilogue, epilogue.dst())) return std::nullopt;
  const std::vector<Step> steps = epilogue.steps();
  if (!epilogue.ends_after(steps.size())) return std::nullopt;
  TailPlan plan;
  plan.row_axes_ = row_axes;
  for (const Step& step : steps) {
    if (!plan.add(epilogue, step)) return std::nullopt;
  }
  plan.dst_ = epilogue.dst();
  plan.dst_rows_ = offsets(plan.row_strides(plan.dst_));
  if (plan.addend_) plan.addend_rows_ = offsets(plan.row_strides(*plan.addend_));
  return plan;
}

bool TailPlan::take(Place place) {
  if (next_ > place) return false;
  next_ = place + 1;
  return true;
}

bool TailPlan::add(const Map& epilogue, const Step& step) {
  if (const std::optional<Clamp> limits = Clamp::of(step)) {
    clamp_ = limits;
    return take(clamp);
  }
  const bool is_sum = step.op == Op::add_scaled;
  const bool adds = step.is(fuseprim_binary_add);
  const bool multiplies = step.is(fuseprim_binary_mul);
  if (!is_sum && !adds && !multiplies) return false;

  Operand operand{static_cast<float>(step.operand.number)};
  if (!step.operand.is_constant()) {
    operand.view = epilogue.input(step.operand);
    if (operand.view->type != fuseprim_f32) return false;
  }
  operand.is_by_row =
      operand.view && row_strides(*operand.view) == Dims{1} && operand.view->strides.back() == 0;
  if (!is_sum &&
      (!operand.view || operand.is_by_row || row_strides(*operand.view) == Dims::filled(row_axes_, 0))) {
    if (multiplies ? take(first_scale) || take(second_scale) : take(bias)) {
      operands_[next_ - 1] = operand;
      return true;
    }
  }
  addend_ = operand.view;
  addend_scale_ = static_cast<float>(step.scale);
  return !multiplies && addend_ && has_dense_lanes(epilogue, *addend_) && take(addend);
}

Tail TailPlan::at(Slots slots, const Dims& origin, int64_t lanes, char* buffer) const {
  constexpr int64_t kSize = sizeof(float);
  const auto floats = [&](const View& view) {
    return reinterpret_cast<float*>(address_at(view, slots, origin));
  };
  const auto operand_at = [&](Place place) -> Tail::Operand {
    const std::optional<Operand>& operand = operands_[place];
    if (!operand) return {};
    if (operand->view && operand->is_by_row) return {floats(*operand->view), true};
    float* const values = reinterpret_cast<float*>(buffer) + place * round_up(lanes, kGroup);
    float constant = operand->constant;
    const Grid from = operand->view ? Grid{address_at(*operand->view, slots, origin), 0,
                                           operand->view->strides.back() * kSize}
                                    : Grid{reinterpret_cast<char*>(&constant), 0, 0};
    mover_(from, {reinterpret_cast<char*>(values), 0, kSize}, 1, lanes);
    // Stale subnormals would slow the kernel down.
    std::fill(values + lanes, values + round_up(lanes, kGroup), 0.0F);
    return {values, false};
  };
  return {.first_scale = operand_at(first_scale),
          .bias = operand_at(bias),
          .second_scale = operand_at(second_scale),
          .addend = addend_ ? floats(*addend_) : nullptr,
          .addend_rows = addend_rows_.data(),
          .addend_scale = addend_scale_,
          .clamp = clamp_,
          .dst = floats(dst_),
          .dst_rows = dst_rows_.data()};
}

}  // namespace fuseprim::impl::cpu

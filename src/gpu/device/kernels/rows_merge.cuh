// The values of a row are here the States of its parts. Each is replaced by the constants of the whole row.
#include "kernels/rows/operations.cuh"

FP_KERNEL(parameters) {
  const Rows rows(parameters, static_cast<Index>(blockIdx.x));
  const auto for_each_part = [&](const auto& visit) {
    if (!rows.start.exists) return;
#pragma unroll 4
    for (Index number = own_lane(); number < parameters.value_runs; number += kLanes) {
      const Position at = rows.run(number);
      visit(*reinterpret_cast<State*>(States::address(rows, at)), at);
    }
  };
  follow_previous_kernel(parameters.loop);
  const KnownRows known(rows);

  State whole[1] = {};
  if constexpr (kHasPivot) {
    T leads[1] = {kNoLead};
    for_each_part([&](State part, const Position&) { leads[0] = lead(leads[0], part.own_lead()); });
    agree_on_pivots(leads, constant<T>(parameters.share));
    whole[0].pivot = leads[0];
  }
  for_each_part([&](State part, const Position& at) {
    if constexpr (kHasPivot) part.move_pivot(whole[0].pivot);
    Operand<kConfig.weights, kConfig.weights_vary> weights{};
    weights.load(rows, at);
    whole[0].first += weights.at(0, 1) * part.first;
    whole[0].second += weights.at(0, 1) * part.second;
  });
  add_up_lanes(whole);
  settle(whole, known, rows, own_lane() == 0);
  for_each_part([&](State& part, const Position&) { part = whole[0]; });
}

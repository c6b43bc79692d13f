// Gather, and the scatter that assigns.
#include "gpu/indexed/maps.hpp"

#include "gpu/indexed/kernel.hpp"
#include "gpu/map/map.hpp"

namespace fuseprim::impl::gpu::indexed {
namespace {

constexpr int kThreads = 128;

struct Runs {
  int width;
  Dims counted;

  Runs(const Plan& plan, const IndexedMap& indexed)
      : width(indexed.indices.strides.back() == 0 ? run_width(plan, indexed.map) : 1),
        counted(indexed.map.dims) {
    counted[0] = 1;
    counted.back() = ceil_div(counted.back(), width);
  }
};

struct Claims {
  std::optional<View> keys;
  std::optional<View> winners;
  int slot_bits = 0;
};

ClaimTensors add_claim_tensors(KernelBuilder& kernel, const UpdateMap& updating, const Claims& claims) {
  const auto numbering = [&](const Dims& strides) {
    return kernel.add_tensor(View{.slot = kScratchpadSlot, .strides = strides}, updating.map.dims);
  };
  return {numbering(updating.positions), numbering(claims.winners ? updating.targets : updating.positions),
          kernel.add_tensor(claims.keys), kernel.add_tensor(claims.winners)};
}

// A slot for each target, unless they are far more than the entries.
Claims add_claims(Plan& plan, const ScatterProblem& problem, const UpdateMap& updating) {
  constexpr int64_t kClearedAtNoCost = 1 << 18;
  const int64_t targets = problem.batches() * problem.size();
  const bool hashes = targets > 8 * problem.entries() + kClearedAtNoCost;
  Claims claims{.slot_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(2 * problem.entries())))};
  const int64_t slots = hashes ? int64_t{1} << claims.slot_bits : targets;
  const Dims words{round_up(hashes ? 2 * slots : slots, kVectorBytes)};
  View table = plan.scratchpad().reserve(words, word_for(std::max(targets, problem.entries())));
  add_map(plan, Map(words, table).starting_from(0));
  table.strides = {};
  claims.winners = table;
  table.offset += slots * size_of(table.type);
  if (hashes) claims.keys = table;

  Dims entries = updating.map.dims;
  for (int axis = 1; axis < entries.size(); ++axis) {
    if (updating.positions[axis] == 0 && updating.targets[axis] == 0) entries[axis] = 1;
  }
  KernelBuilder kernel =
      indexed_kernel(plan, Map(entries, broadcast_to_rank(*claims.winners, entries.size())));
  const int64_t runs = problem.entries();
  kernel.launch(
      claim_kernel, {add_indices(kernel, updating.indices), add_claim_tensors(kernel, updating, claims)},
      {limits_of(problem.range), runs, 0, 0, claims.slot_bits}, {ceil_div(runs, 2 * kThreads), 2 * kThreads},
      text(slots, hashes ? " hashed slots" : " slots"));
  return claims;
}

int affordable_unroll(const Map& map, const Runs& runs, int wanted) {
  return std::clamp(affordable_elements(map) / runs.width, 1, wanted);
}

void launch_map(KernelBuilder& kernel, const IndexedMap& indexed, const Runs& runs,
                const ClaimTensors& claims, const MapConfig& config, const MapArguments& arguments) {
  kernel.access_by_rows(runs.width);
  kernel.set_loop(runs.counted, runs.width);
  kernel.launch(indexed_map_kernel, {add_indices(kernel, indexed.indices, runs.width), claims, config},
                arguments, {ceil_div(runs.counted.product(), kThreads * config.unroll), kThreads},
                text(config.unroll, " runs of ", runs.width,
                     config.rivals == Rivals::listed ? ", each reading its list" : ""));
}

}  // namespace

void add_gather(Plan& plan, const GatherProblem& problem) {
  const Runs runs(plan, problem);
  // Narrower runs need more of them in flight, and most of all if each waits for an index of its own.
  const bool has_vectors = runs.width * size_of(problem.map.dst().type) == kVectorBytes;
  const int wanted = problem.indices.strides.back() != 0 ? 8 : has_vectors ? 2 : 4;
  KernelBuilder kernel = indexed_kernel(plan, problem.map);
  launch_map(kernel, problem, runs, {}, {affordable_unroll(problem.map, runs, wanted), Rivals::none, 1},
             {limits_of(problem.range), runs.counted.product(), 0, 0, 0});
}

void add_assignment(Plan& plan, const ScatterProblem& problem) {
  const UpdateMap updating = as_update_map(problem);
  const Runs runs(plan, updating);
  const int64_t count = runs.counted.product();
  const bool warps_share_entries = runs.counted.back() % kWarp == 0 && updating.indices.strides.back() == 0 &&
                                   updating.positions.back() == 0;
  const int lanes = warps_share_entries ? kWarp : 1;
  // Reading the lists spares two launches, which are worth about this many reads.
  const int64_t reads = ceil_div(problem.list_length(), lanes);
  const bool reads_lists = problem.outer_axis == problem.list_axis + 1 &&
                           (reads <= 8 || (reads <= 64 && count * reads <= int64_t{1} << 24));

  const Claims claims = reads_lists ? Claims{} : add_claims(plan, problem, updating);
  KernelBuilder kernel = indexed_kernel(plan, updating.map);
  const int unroll = affordable_unroll(updating.map, runs, reads_lists && runs.width > 1 ? 1 : 2);
  launch_map(kernel, updating, runs, add_claim_tensors(kernel, updating, claims),
             reads_lists ? MapConfig{unroll, Rivals::listed, lanes} : MapConfig{unroll, Rivals::claimed, 1},
             {limits_of(problem.range), count, problem.list_length(),
              problem.indices.strides[problem.list_axis], claims.slot_bits});
}

}  // namespace fuseprim::impl::gpu::indexed

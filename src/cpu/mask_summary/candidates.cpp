#include <span>

#include "common/candidate.hpp"
#include "common/problems/mask_summary.hpp"
#include "cpu/expression/block.hpp"
#include "cpu/mask_summary/kernels.hpp"
#include "cpu/runtime/indexing.hpp"
#include "cpu/runtime/threads.hpp"

namespace fuseprim::impl::cpu {
namespace {

constexpr int64_t kCell = MaskSummary::kCell;
constexpr int64_t kPieceKeys = 1024;  // of a row, which are converted at once

// A task reads one strip, row by row.
class Strips {
 public:
  Strips(const Plan& plan, const MaskSummaryProblem& problem)
      : mask_(problem.mask),
        summary_(problem.summary),
        strips_{summary_.dims[0], summary_.dims[1], summary_.strips()},
        type_(mask_.type == fuseprim_bool || mask_.type == fuseprim_f64 ? mask_.type : fuseprim_f32),
        kernel_(mask_kernel(type_)),
        threads_(threads_of(plan)),
        team_(Threads::worth(static_cast<double>(summary_.dims.product()) * size_of(type_))) {
    if (type_ != fuseprim_bool)
      limits_ = {.faint = faint_value(mask_.type), .lowest_ordinary = lowest_ordinary(mask_.type)};
    if (type_ == mask_.type && (mask_.strides[3] == 1 || summary_.dims[3] == 1)) return;
    Map map({1, kPieceKeys}, {.slot = 1, .type = type_, .strides = {0, 1}},
            type_ == fuseprim_f64 ? Domain::f64 : Domain::f32);
    map.t() = map.load({.slot = 0, .type = mask_.type, .strides = {0, mask_.strides[3]}});
    copy_.emplace(map);
  }

  void run(Slots slots) const {
    threads_.deal(team_, strips_.product(), [&](int /*thread*/, int64_t strip) {
      Dims origin = index_at(strip, strips_);
      origin[2] *= kCell;
      run_strip(address_at(mask_, slots, origin), std::min(kCell, summary_.dims[2] - origin[2]),
                reinterpret_cast<int32_t*>(summary_.words.address(slots)) + strip * summary_.record_words());
    });
  }

 private:
  bool run_row(char* first, std::span<int32_t> flags, uint32_t* words) const {
    const int64_t keys = summary_.dims[3];
    alignas(kCacheLine) std::array<double, kPieceKeys> copy;
    MaskRow row = limits_;
    bool has_ordinary = false;
    for (int64_t key = 0; key < keys; key += row.keys) {
      void* const slots[] = {first + key * mask_.strides[3] * size_of(mask_.type), copy.data()};
      row.keys = copy_ ? std::min(kPieceKeys, keys - key) : keys;
      row.values = slots[copy_ ? 1 : 0];
      if (copy_) copy_->run(slots, {}, {1, row.keys});
      has_ordinary |= kernel_(row, &flags[key / kCell], words + key / kCell);
    }
    if (keys == 1) *words = -*words;
    return has_ordinary;
  }

  void run_strip(char* first, int64_t rows, int32_t* record) const {
    constexpr int kIsRead = MaskSummary::kShows | MaskSummary::kAdds;
    std::fill_n(record, summary_.record_words(), 0);
    const std::span flags(record + MaskSummary::kHeader, summary_.cells());
    auto* const words = reinterpret_cast<uint32_t*>(flags.data() + flags.size());
    bool faint_shows = false;
    for (int64_t row = 0; row < rows; ++row) {
      faint_shows |=
          !run_row(first + row * mask_.strides[2] * size_of(mask_.type), flags, words + row * flags.size());
      // A bias is known by its first row: attention has to read all of it anyway.
      if (row + 1 < rows &&
          std::ranges::all_of(flags, [](int32_t cell) { return (cell & kIsRead) == kIsRead; })) {
        std::ranges::fill(flags, kIsRead | MaskSummary::kHides | MaskSummary::kIsFaint);
        return;
      }
    }
    for (int32_t& cell : flags) {
      if (faint_shows && (cell & MaskSummary::kIsFaint) != 0) cell |= MaskSummary::kShows;
    }
    const auto may_show = [](int32_t cell) { return cell != MaskSummary::kHides; };
    record[0] = static_cast<int32_t>(std::ranges::find_if(flags, may_show) - flags.begin());
    record[1] = static_cast<int32_t>(std::find_if(flags.rbegin(), flags.rend(), may_show) - flags.rbegin());
  }

  View mask_;
  MaskSummary summary_;
  Dims strips_;
  DataType type_;  // that the kernel reads
  MaskKernel kernel_;
  MaskRow limits_{};
  std::optional<BlockMap> copy_;
  Threads threads_;
  int team_;
};

void add_strips(Plan& plan, const MaskSummaryProblem& problem) {
  plan.add(text("summarizing the mask in cells of ", kCell, " x ", kCell),
           std::make_shared<const Strips>(plan, problem));
}

}  // namespace

void add_mask_summary_candidates(Candidates& candidates) {
  candidates.add<MaskSummaryProblem>({{"strips", always(add_strips)}});
}

}  // namespace fuseprim::impl::cpu

#pragma once

#include "common/plan.hpp"
#include "cpu/kernels/product.hpp"
#include "cpu/widening/block_product.hpp"

// The kinds of BlockProduct.
namespace fuseprim::impl::cpu::widening {

// Takes anything: it writes the values of one panel of the weights after the other, for the outer kernel.
class PanelProduct final : public BlockProduct {
 public:
  PanelProduct(const Factors& factors, TileShape block, int64_t pitch);

  std::string description() const override;
  int64_t workspace_bytes() const override { return workspace_.size(); }
  void run(const Block& block, char* workspace, char* sums) const override {
    run_from(0, block, workspace, sums);
  }
  // Adds to the sums of the products before `first_k`, if there are any. The block may start within a panel.
  void run_from(int64_t first_k, const Block& block, char* workspace, char* sums) const;

 private:
  Factors factors_;
  int64_t pitch_;
  int64_t depth_;
  int64_t src_pitch_;
  ValueReader src_;
  ValueReader weights_;
  Multiply kernel_;
  ScratchpadLayout workspace_;
  int64_t src_offset_;
  int64_t panel_offset_;
  int64_t readers_offset_;
};

// The same in bf16, for the processor's dot products or its tiles. Scales apply to the sums of each group.
std::unique_ptr<const BlockProduct> plan_bf16_panels(const Factors& factors, TileShape block);

// Reads the weights straight into registers.
bool takes_registers(const Factors& factors);
// If it does, whether their scales go onto src.
bool scales_src(const Factors& factors);
// Or whether it multiplies pairs of bf16.
bool takes_pairs(const Factors& factors);
std::unique_ptr<const BlockProduct> plan_registers(const Factors& factors, TileShape block);

// The longest run of K, up to a few hundred, that divides a group.
int64_t run_in(int64_t group);

// Fetches all that the weights' next panel is read from, while the kernel multiplies this one.
class PanelFetcher {
 public:
  PanelFetcher(const Factors& factors, const ValueReader& weights, const Block& block, Region panel,
               int64_t shares);

  void fetch_share() {
    for (Fetcher& fetcher : fetchers_) fetcher.fetch_share();
  }

 private:
  std::array<Fetcher, 3> fetchers_;
};

}  // namespace fuseprim::impl::cpu::widening

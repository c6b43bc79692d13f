// The scratchpad of one operator's calls.
#pragma once

#include "interface.hpp"

namespace fuseprim::extension {

class Workspace {
 public:
  // Valid for this call.
  void* take(size_t bytes, const engine& on, const mx::OpResource& resource);

 private:
  struct Block;

  static std::shared_ptr<Block> shared_block(size_t bytes, const engine& on);

  std::shared_ptr<Block> block_;
};

}  // namespace fuseprim::extension

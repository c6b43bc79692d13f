#include "workspace.hpp"

#include <climits>

namespace fuseprim::extension {
namespace {

// MXNet's temporary spaces never shrink, so a large workspace would outlast its model.
constexpr size_t kLargestFromMxnetOnCpu = size_t{4} << 20;
// On a GPU MXNet pools all memory in any case, and allocating is slow. It takes the size as an int.
constexpr size_t kLargestFromMxnetOnGpu = INT_MAX;

}  // namespace

struct Workspace::Block {
  const_fuseprim_engine_t engine;
  size_t bytes;
  memory storage;
};

void* Workspace::take(size_t bytes, const engine& on, const mx::OpResource& resource) {
  const bool is_gpu = on.kind() == engine_kind::cuda;
  if (bytes == 0) return nullptr;
  if (bytes <= (is_gpu ? kLargestFromMxnetOnGpu : kLargestFromMxnetOnCpu)) {
    const int size = static_cast<int>(bytes);
    return is_gpu ? resource.alloc_gpu(size) : resource.alloc_cpu(size);
  }
  block_ = shared_block(bytes, on);
  return block_->storage.address();
}

// A thread runs its operators one after another, so they can share. None takes more than twice its need, lest
// a small model keep the block of a large one that is gone.
std::shared_ptr<Workspace::Block> Workspace::shared_block(size_t bytes, const engine& on) {
  thread_local std::vector<std::weak_ptr<Block>> blocks;
  std::erase_if(blocks, [](const std::weak_ptr<Block>& block) { return block.expired(); });
  for (const std::weak_ptr<Block>& known : blocks) {
    std::shared_ptr<Block> block = known.lock();
    if (block && block->engine == on.get() && bytes <= block->bytes && block->bytes <= 2 * bytes)
      return block;
  }
  auto block = std::make_shared<Block>(
      Block{on.get(), bytes, memory(on, memory_desc({static_cast<dim>(bytes)}, data_type::u8))});
  blocks.push_back(block);
  return block;
}

}  // namespace fuseprim::extension

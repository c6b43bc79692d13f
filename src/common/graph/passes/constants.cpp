// Constant nodes read only constants, so they may stand anywhere after those that they read from.
#include <unordered_map>

#include "common/graph/lowering.hpp"
#include "common/graph/passes/passes.hpp"

namespace fuseprim::impl::graph {
namespace {

bool can_be_constant(Graph& graph, int index) {
  // Beyond this, a result that is much larger than its inputs costs more to keep than to compute.
  constexpr int64_t kSmallBytes = 1 << 20;
  Tensors& tensors = graph.tensors;
  int64_t read = 0;
  int64_t written = 0;
  for (const Access& access : graph[index].accesses()) {
    const Home home = tensors.home(access.tensor);
    const bool suits = access.writes ? home == Home::scratchpad && graph.only_writer(access.tensor) == index
                                     : home == Home::constant || home == Home::coordinates;
    if (!suits || tensors.place(access.tensor).has_symbols() ||
        (access.writes && tensors.place(tensors.root(access.tensor)).has_symbols()))
      return false;
    (access.writes ? written : read) += tensors.bytes(access.tensor);
  }
  return written <= std::max(2 * read, kSmallBytes) &&
         std::ranges::none_of(graph[index].after.terms,
                              [](const Term& term) { return is_symbol(term.size); });
}

class Packer {
 public:
  explicit Packer(Graph& graph) : graph_(graph), tensors_(graph.tensors) {}

  void pack(int index) {
    Node node = graph_[index];
    std::vector<int> wanted;
    for (const int id : {FUSEPRIM_ARG_WEIGHTS, FUSEPRIM_ARG_UP_WEIGHTS}) {
      const TensorId weights = node.tensor(id);
      if (weights == kNoTensor) continue;
      if (!is_constant(weights) || tensors_.buffer(weights).packed || !gains(node, weights)) return;
      wanted.push_back(id);
    }
    const fuseprim_primitive_desc desc = lower(graph_, node).describe(graph_, wanted);
    if (desc.planned->description.is_empty()) return;
    for (const int id : wanted) {
      const MemoryDesc& layout =
          std::ranges::find(desc.planned->description.arguments, id, &Argument::id)->desc;
      node.bind(id, copy_in(layout, node, id));
      // Products are fastest with these dense along N, but on the CPU along the same axis as plain weights.
      const bool along_k = graph_.engine.place.kind == fuseprim_cpu && !node.is(fuseprim_convolution) &&
                           !layout.packed && layout.strides.back() != 1;
      for (const int parameter : {FUSEPRIM_ARG_SCALES(id), FUSEPRIM_ARG_ZERO_POINT(id)}) {
        const TensorId given = node.tensor(parameter);
        if (given == kNoTensor || !is_constant(given) || !tensors_.is_full(given)) continue;
        MemoryDesc dense = MemoryDesc::dense(tensors_.dims(given), tensors_.type(given));
        if (along_k && dense.rank() > 1) {
          dense.strides.from_end(1) = 1;
          dense.strides.back() = dense.dims.from_end(1);
          dense = MemoryDesc::strided(dense.dims, dense.type, dense.strides);
        }
        node.bind(parameter, copy_in(dense, node, parameter));
      }
    }
    graph_.replace(index, std::move(node));
  }

 private:
  bool is_constant(TensorId tensor) {
    return tensors_.home(tensor) == Home::constant && !tensors_.place(tensor).has_symbols();
  }

  bool gains(const Node& node, TensorId weights) {
    // Up to this many rows, an f32 product on the CPU is fastest when it streams through the weights as they
    // are.
    constexpr int64_t kFewRows = 4;
    if (!tensors_.is_full(weights)) return false;
    if (node.is(fuseprim_convolution) || node.is(fuseprim_grouped_matmul)) return true;
    const Dims& src = tensors_.dims(node.tensor(FUSEPRIM_ARG_SRC));
    const int64_t rows = tensors_.sizes.examples()(src.first(src.size() - 1)).product();
    return tensors_.rank(weights) == 2 && (graph_.engine.place.kind != fuseprim_cpu ||
                                           tensors_.type(weights) != fuseprim_f32 || rows > kFewRows);
  }

  // Layers that share their weights share the copy too.
  TensorId copy_in(const MemoryDesc& layout, const Node& reader, int id) {
    const TensorId given = reader.tensor(id);
    if (tensors_.place(given).desc({}) == layout) return given;
    std::string key = graph_.key_of_values(given, 0);
    add_key(key, layout.strides, layout.packed ? layout.packed->description : std::vector<uint8_t>{});
    const auto [entry, is_new] = copies_.try_emplace(std::move(key));
    if (!is_new) return entry->second;
    entry->second = tensors_.add_like(layout, {});
    Node copy = new_node(graph_, fuseprim_reorder_primitive_desc_create, Given{given}, Given{entry->second});
    copy.names = {text("the packed ", ArgName{id}, " of ", reader.name())};
    // Straight after what it reads, so that merged weights are freed one by one.
    graph_.insert_before(graph_.last_writer(given, graph_.count()) + 1,
                         as_constant(std::move(copy), tensors_));
    return entry->second;
  }

  Graph& graph_;
  Tensors& tensors_;
  std::unordered_map<std::string, TensorId> copies_;
};

class Evaluator {
 public:
  Evaluator(Graph& graph, Queue& queue) : graph_(graph), tensors_(graph.tensors), queue_(queue) {}

  void compute(int index) {
    const Stage stage = lower(graph_, graph_[index]);
    std::map<int, char*> addresses;
    Modes modes = graph_.modes;
    modes.tuning = fuseprim_tuning_mode_heuristic;
    modes.pointer_alignment = kVectorBytes;
    for (const Stage::Argument& argument : stage.arguments) {
      char* const address = addresses[argument.id] = address_of(argument, stage);
      if (reinterpret_cast<uintptr_t>(address) % kVectorBytes != 0) modes.pointer_alignment = 0;
    }
    auto& [desc, program] = known_[text(stage.key(), modes.pointer_alignment)];
    if (!program) {
      desc = stage.describe(graph_.engine,
                            {.values = {}, .modes = modes, .is_planned = true, .has_other_sizes = false});
      program = build_program(desc);
    }
    std::vector<void*> slots(kFirstArgumentSlot);
    for (const Argument& argument : desc.planned->description.arguments)
      slots.push_back(addresses.at(argument.id));
    queue_.execute(program, slots.data(), program->scratchpad_bytes(slots.data()));
    graph_.remove(index);
    for (const Stage::Argument& argument : stage.arguments) {
      if (graph_.uses(argument.root).empty()) tensors_.buffer(argument.root).storage.reset();
    }
  }

  void finish() {
    if (!known_.empty()) queue_.wait();
  }

 private:
  char* address_of(const Stage::Argument& argument, const Stage& stage) {
    Buffer& buffer = tensors_.buffer(argument.root);
    if (buffer.home == Home::coordinates || argument.dims.product() == 0) return nullptr;
    require(argument.offset % 8 == 0, stage.node.name(), ": ", ArgName{argument.id},
            " starts in the middle of a byte");
    if (buffer.is_derived && !buffer.storage) {
      buffer.storage = graph_.engine.device->allocate(tensors_.place(argument.root).desc({}).bytes().size());
      buffer.address = static_cast<char*>(buffer.storage.get());
    }
    return buffer.address + argument.offset / 8;
  }

  Graph& graph_;
  Tensors& tensors_;
  Queue& queue_;
  std::unordered_map<std::string, std::pair<fuseprim_primitive_desc, std::shared_ptr<const Program>>> known_;
};

}  // namespace

Node as_constant(Node node, Tensors& tensors) {
  node.is_constant = true;
  for (const Access& access : node.accesses()) {
    if (!access.writes) continue;
    tensors.buffer(access.tensor).home = Home::constant;
    tensors.buffer(access.tensor).is_derived = true;
  }
  return node;
}

void mark_constants(Graph& graph) {
  for (int index = 0; index < graph.count(); ++index) {
    if (can_be_constant(graph, index)) graph.replace(index, as_constant(graph[index], graph.tensors));
  }
}

void pack_weights(Graph& graph) {
  Packer packer(graph);
  for (int index = 0; index < graph.count(); ++index) {
    const Node& node = graph[index];
    const bool takes_packed = node.is(fuseprim_matmul) || node.is(fuseprim_gated_matmul) ||
                              node.is(fuseprim_grouped_matmul) || node.is(fuseprim_convolution);
    if (takes_packed && !node.is_constant && node.attributes.implementation.empty()) packer.pack(index);
  }
}

void compute_constants(Graph& graph, Queue& queue) {
  Evaluator evaluator(graph, queue);
  for (int index = 0; index < graph.count(); ++index) {
    if (graph[index].is_constant) evaluator.compute(index);
  }
  evaluator.finish();
}

}  // namespace fuseprim::impl::graph

#include "gpu/kernel/builder.hpp"

namespace fuseprim::impl::gpu {
namespace {

// Leaves room for the threads that count past the end before they find out.
constexpr int64_t kNarrowIndexLimit = (int64_t{1} << 31) - (int64_t{1} << 26);
constexpr int64_t kMostBlocks = (int64_t{1} << 31) - 1;
constexpr std::string_view kEntryPrefix = "fuseprim_";

// The constant expression that rebuilds a struct in device code.
std::string rebuilt(std::string_view type, std::vector<int> words) {
  while (!words.empty() && words.back() == 0) words.pop_back();
  Text out;
  for (const int word : words) write(out, word, ",");
  return text("from_words<", type, ">({{", out.chars, "}})");
}

Fold fold_of(fuseprim_reduction_alg_t alg) {
  switch (alg) {
    case fuseprim_reduction_sum: return Fold::sum;
    case fuseprim_reduction_product: return Fold::product;
    case fuseprim_reduction_min: return Fold::min;
    case fuseprim_reduction_max: return Fold::max;
    default: fail(fuseprim_runtime_error, "a kernel cannot fold by ", alg);
  }
}

// A macro that calls its argument with the numbers of some tensors.
void write_list(Text& out, std::string_view name, std::span<const Tensor> tensors,
                bool (*is_listed)(const Tensor&) = nullptr) {
  write(out, "\n#define FP_", name, "(X)");
  for (const Tensor& tensor : tensors) {
    if (is_listed == nullptr || is_listed(tensor)) write(out, " X(", tensor.number, ")");
  }
}

}  // namespace

// Granlund and Montgomery's method, with the multipliers' top bits left for the kernel to add.
Divisor::Divisor(long long number) : Count(number), shift(std::bit_width(static_cast<uint64_t>(number - 1))) {
  const __uint128_t excess = (__uint128_t{1} << shift) - number;
  wide_multiplier = (excess << 64) / number + 1;
  multiplier = (excess << 32) / number + 1;
}

KernelBuilder::KernelBuilder(Plan& plan, Map epilogue, std::optional<Map> prologue)
    : plan_(plan), epilogue_(std::move(epilogue)), prologue_(std::move(prologue)), counted_(epilogue_.dims) {
  count_up_to(epilogue_.dims.product());
  add_tensors(epilogue_);
  if (prologue_) add_tensors(*prologue_);
}

void KernelBuilder::add_tensors(const Map& map) {
  for (size_t output = 0; output < map.outputs.size(); ++output) {
    add_tensor(map.outputs[output]);
    if (const auto alg = map.reduced_by[output]) tensors_.back().fold = fold_of(*alg);
  }
  for (const View& view : map.inputs) add_tensor(view);
}

LoweredExpression KernelBuilder::lowered() const {
  LoweredExpression result{.source = text("using T = ", epilogue_.domain, ";\n")};
  lower(result, epilogue_, "finish", 0);
  if (prologue_) lower(result, *prologue_, "prepare", static_cast<int>(count_tensors(epilogue_)));
  return result;
}

void KernelBuilder::count_up_to(int64_t highest) {
  wide_indices_ = wide_indices_ || highest > kNarrowIndexLimit;
}

Tensor KernelBuilder::add_tensor(const std::optional<View>& view, const Dims& dims) {
  if (!view) return {};
  const int rank = epilogue_.dims.size();
  View& added = views_.emplace_back(broadcast_to_rank(*view, rank));
  count_up_to(dims.empty() ? reach_of(epilogue_.dims, added.strides) : reach_of(dims, view->strides));
  added.strides = added.strides.first(rank);
  return tensors_.emplace_back(Tensor{static_cast<int>(tensors_.size()), id_of(view->type), Access::strided,
                                      false, view->is_index(), Fold::none, view->is_odd});
}

TensorMapId KernelBuilder::add_tensor_map(const TensorMapLayout& layout) {
  tensor_maps_.push_back(layout);
  return static_cast<TensorMapId>(tensor_maps_.size() - 1);
}

void KernelBuilder::access_by_rows(int width) {
  for (Tensor& tensor : tensors()) {
    if (tensor.access == Access::staged) continue;
    const View& view = view_of(tensor);
    if (use_vectors(plan_, view, view.strides.size() - 1, width)) {
      tensor.access = Access::contiguous;
    } else if (tensor.number >= std::ssize(epilogue_.outputs) && view.strides.back() == 0) {
      tensor.access = view.is_scalar() ? Access::scalar : Access::broadcast;
    }
  }
}

void KernelBuilder::access_by_columns(int width, int first) {
  access_by_rows(width);
  for (Tensor& input : inputs()) {
    const Dims& strides = view_of(input).strides;
    if (std::any_of(strides.begin() + first, strides.end() - 1, std::identity{})) continue;
    if (input.access == Access::contiguous) input.access = Access::columns;
    if (input.access == Access::strided) input.access = Access::spread_columns;
    input.repeats = input.access != Access::broadcast;
  }
}

void KernelBuilder::set_loop(const Dims& counted, int width) {
  counted_ = counted;
  width_ = width;
}

// device/expression/loop.cuh's Loop. Each launch fills in the addresses.
std::vector<int64_t> KernelBuilder::loop_words(const LoweredExpression& lowered) const {
  std::vector<int64_t> words(views_.size() + 1);
  const auto add = [&](const auto& more) { words.insert(words.end(), more.begin(), more.end()); };
  for (const int64_t size : counted_) add(words_of<int64_t>(Divisor(size)));
  words.push_back(epilogue_.dims.back());
  for (const View& view : views_) add(view.strides);
  add(lowered.constants);
  words.push_back(0);
  return words;
}

std::string KernelBuilder::describe_tensors() {
  // Copies need only the size of their type, and so share kernels.
  constexpr std::array kBySize{fuseprim_u8, fuseprim_f16, fuseprim_s32, fuseprim_s64};
  Text out;
  write(out, "constexpr Tensor kTensorAt[] = {");
  for (Tensor tensor : tensors()) {
    if (const DataType type = view_of(tensor).type;
        epilogue_.is_copy() && !is_complex(type) && !is_nibble(type))
      tensor.type = id_of(kBySize.at(std::countr_zero(static_cast<unsigned>(size_of(type)))));
    write(out, rebuilt("Tensor", words_of<int>(tensor)), ", ");
  }
  for (const Tensor& tensor : prologue_tensors()) write(out, rebuilt("Tensor", words_of<int>(tensor)), ", ");
  write(out, "};");
  const std::span further = tensors().subspan(1, outputs() - 1);
  write_list(out, "OUTPUTS", further);
  write_list(out, "FOLDED", further, [](const Tensor& output) { return output.fold != Fold::none; });
  write_list(out, "INPUTS", inputs());
  write_list(out, "STAGED", inputs(), [](const Tensor& input) { return input.access == Access::staged; });
  if (prologue_) {
    const size_t outputs = prologue_->outputs.size();
    write_list(out, "PROLOGUE_OUTPUTS", prologue_tensors().first(outputs).subspan(1));
    write_list(out, "PROLOGUE_INPUTS", prologue_tensors().subspan(outputs));
  }
  return std::move(out.chars);
}

KernelCall KernelBuilder::call(std::string_view family, std::string_view name, const std::vector<int>& config,
                               const std::vector<int64_t>& arguments, const Grid& grid, int pieces) {
  const LoweredExpression lowered = this->lowered();
  KernelCall call{.parameters = loop_words(lowered),
                  .successor_word = views_.size(),
                  .tensor_maps = tensor_maps_,
                  .grid = grid};
  const LoopConfig loop{.rank = counted_.size(),
                        .tensors = static_cast<int>(tensors_.size()),
                        .outputs = static_cast<int>(outputs()),
                        .constants = static_cast<int>(lowered.constants.size()),
                        .tensor_maps = static_cast<int>(tensor_maps_.size()),
                        .width = width_,
                        .bytes = static_cast<int>(call.parameters.size() * sizeof(int64_t)),
                        .threads = grid.threads,
                        .resident_blocks = grid.resident_blocks,
                        .shared_bytes = grid.shared_bytes,
                        .cluster_blocks = grid.fixed_cluster_blocks,
                        .pieces = pieces};
  call.parameters.insert(call.parameters.end(), arguments.begin(), arguments.end());
  for (const View& view : views_) call.addresses.push_back({call.addresses.size(), view.slot, view.offset});

  call.source.entry = text(kEntryPrefix, name);
  Text out;
  write(out, "#define FP_ENTRY ", call.source.entry, wide_indices_ ? "\n" : "\n#define FP_INDEX int\n");
  write(out, "#define FP_CLUSTER",
        loop.cluster_blocks > 1 ? " __cluster_dims__(kLoop.cluster_blocks, 1, 1)\n" : "\n");
  write(out, "#include \"contracts/", family, ".hpp\"\n#include \"expression/prelude.cuh\"\n", type_table());
  write(out, "using namespace fuseprim::impl::gpu::", family, ";\nusing Kernel = decltype(", name,
        "_kernel);\n");
  write(out, "constexpr auto kConfig = ", rebuilt("Kernel::Config", config), ";\n");
  write(out, "constexpr auto kLoop = ", rebuilt("LoopConfig", words_of<int>(loop)), ";\n");
  write(out, describe_tensors(), "\n", lowered.source, "#include \"kernels/", name, ".cuh\"\n");
  write(out, "static_assert(sizeof(Parameters) == ", call.parameters.size() * sizeof(int64_t), ");\n");
  call.source.text = std::move(out.chars);
  return call;
}

void KernelBuilder::add(const KernelCall& call, std::string_view details) const {
  const Grid& grid = call.grid;
  if (grid.blocks > kMostBlocks) fail(fuseprim_out_of_memory, epilogue_.dims, " is more than a GPU can hold");
  plan_.add(
      text(call.source.entry.substr(kEntryPrefix.size()), " kernel over ", epilogue_.dims, ": ", details,
           ", ", grid.blocks, " x ", grid.threads, " threads"),
      [&gpu = gpu_of(plan_), call] { return load(gpu, call); }, call.source);
}

}  // namespace fuseprim::impl::gpu

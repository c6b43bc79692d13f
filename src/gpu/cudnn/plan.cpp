#include "gpu/cudnn/plan.hpp"

#include <map>
#include <set>

#include "common/disk_cache.hpp"
#include "gpu/cudnn/handles.hpp"

namespace fuseprim::impl::gpu::cudnn {
namespace {

constexpr int kMostSuggestions = 32;
constexpr int kMostAttempts = 3;
// In front of the workspace, which stays aligned.
constexpr int64_t kFenceBytes = kScratchpadAlignment;

Descriptor engine_of(const Descriptor& configuration) {
  return configuration.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR).at(0);
}

int64_t number_of(const Descriptor& engine) {
  return engine.get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX).at(0);
}

bool has_note(const Descriptor& engine, cudnnBackendBehaviorNote_t note) {
  const auto notes =
      engine.get<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  return std::ranges::count(notes, note) != 0;
}

std::string name_of(cudnnBackendNumericalNote_t note) {
  switch (note) {
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return "uses tensor cores";
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS: return "rounds its inputs";
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION: return "sums in low precision";
    case CUDNN_NUMERICAL_NOTE_FFT: return "uses an FFT";
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC: return "is not deterministic";
    case CUDNN_NUMERICAL_NOTE_WINOGRAD: return "uses Winograd's method";
    default: return text("has numerical note ", static_cast<int>(note));
  }
}

// Only the engines that generate a kernel follow the graph node by node. Others hand it to fixed epilogues,
// which may round early or use another GELU. A lone operation has no epilogue to get wrong.
std::optional<std::string> departure_from_formula(const Graph& graph, const Descriptor& engine) {
  if (graph.bars_engine(number_of(engine))) return "is known to be wrong";
  const auto numerics = engine.get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                                CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  using enum Graph::TensorCores;
  for (const auto note : numerics) {
    const bool is_harmless =
        (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && graph.tensor_cores() != forbidden) ||
        note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP;
    if (!is_harmless) return name_of(note);
  }
  if (graph.tensor_cores() == required && std::ranges::count(numerics, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) == 0)
    return "uses no tensor cores";
  const bool compiles = has_note(engine, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
  if (compiles && graph.bars_compilation()) return "compiles for each size";
  if (!compiles && graph.operation_count() > 1) return "has a fixed epilogue";
  if (has_note(engine, CUDNN_BEHAVIOR_NOTE_CUBLASLT_DEPENDENCY)) return "calls cuBLASLt";
  return std::nullopt;
}

struct Suggestions {
  std::vector<Descriptor> kept;
  std::map<std::string, std::set<int64_t>> barred_engines;  // by cause
  int64_t count = 0;

  std::string why_too_few() const {
    if (count == 0) return "cuDNN has no engine for this graph";
    Text reason;
    write(reason, "of the ", count, " plans that cuDNN suggests, ", kept.size(), " keep the formula");
    for (const auto& [cause, engines] : barred_engines) {
      write(reason, "; engine");
      for (const int64_t engine : engines) write(reason, " ", engine);
      write(reason, " ", cause);
    }
    return std::move(reason.chars);
  }
};

Suggestions suggestions(const Graph& graph, cudnnHandle_t handle) {
  const Descriptor operations = graph.describe(handle);
  Suggestions found;
  for (const Descriptor& configuration :
       Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
           .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, operations)
           .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_HEUR_MODE_A)
           .finalize()
           .get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostSuggestions)) {
    ++found.count;
    const Descriptor engine = engine_of(configuration);
    if (const auto cause = departure_from_formula(graph, engine)) {
      found.barred_engines[*cause].insert(number_of(engine));
    } else {
      found.kept.push_back(configuration);
    }
  }
  return found;
}

// A compiled graph, and where its tensors are.
class Call {
 public:
  Call(Gpu& gpu, const Graph& graph, const Descriptor& compiled, int64_t scratchpad_offset)
      : has_early_launch_(gpu.facts().capability >= 90),
        handle_(next_execution_handle(gpu)),
        // Destroying the plan unloads its kernel.
        plan_(gpu.context().own(new Descriptor(compiled), std::default_delete<Descriptor>())),
        scratchpad_offset_(scratchpad_offset) {
    for (Graph::Id id = 0; id < std::ssize(graph.tensors()); ++id) {
      const Graph::Tensor& tensor = graph.tensors()[id];
      if (!tensor.memory && !tensor.constant) continue;
      ids_.push_back(id);
      tensors_.push_back(tensor);
    }
  }

  void run(Slots slots) {
    CUstream stream = stream_of(slots);
    std::vector<void*> addresses;
    addresses.reserve(tensors_.size());
    for (Graph::Tensor& tensor : tensors_) {
      if (tensor.memory) addresses.push_back(tensor.memory->address(slots));
      if (tensor.constant) addresses.push_back(&*tensor.constant);
    }
    char* scratchpad = scratchpad_at(slots, scratchpad_offset_);
    void* workspace = scratchpad + kFenceBytes;
    Descriptor arguments(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    arguments.set_all<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids_)
        .set_all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace)
        .finalize();

    // cuDNN may load code at a first launch, which must not break a capture.
    const RelaxedCapture relaxed;
    // The caller's last kernel may let the next start early, and some of cuDNN's then read operands without
    // waiting. Nothing overlaps a memset.
    if (has_early_launch_)
      gpu::check(cuMemsetD8Async(reinterpret_cast<CUdeviceptr>(scratchpad), 0, kFenceBytes, stream),
                 "to order a launch");
    // cuDNN 9.19 launches no clusters on a green context's stream unless that context is current.
    const PushedContext green(green_context_of(stream));
    const std::lock_guard lock(handle_.mutex);
    check(library().set_stream(handle_.native, stream), "to take the stream");
    check(library().execute(handle_.native, plan_->native(), arguments.native()), "to launch");
  }

 private:
  bool has_early_launch_;
  Handle& handle_;
  std::shared_ptr<Descriptor> plan_;
  int64_t scratchpad_offset_;
  std::vector<Graph::Id> ids_;
  std::vector<Graph::Tensor> tensors_;
};

std::optional<Declined> add_suggestion(Plan& plan, const Graph& graph, int variant,
                                       const std::string& description) {
  Gpu& gpu = gpu_of(plan);
  const SetupScope scope(gpu.context());
  Handle& handle = planning_handle(gpu);
  if (plan.is_sample()) return std::nullopt;
  const std::lock_guard lock(handle.mutex);
  const Suggestions suggested = suggestions(graph, handle.native);
  const std::vector<Descriptor>& configurations = suggested.kept;
  const int end =
      std::min(static_cast<int>(configurations.size()), variant == 0 ? kMostAttempts : variant + 1);
  std::string reason = suggested.why_too_few();
  for (int index = variant; index < end; ++index) {
    if (has_note(engine_of(configurations[index]), CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION))
      disk_cache::permit("cuDNN to compile a kernel", "its kernels cannot be cached");
    Descriptor compiled(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    compiled.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configurations[index])
        .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle.native);
    if (const cudnnStatus_t status = library().finalize(compiled.native()); status != CUDNN_STATUS_SUCCESS) {
      reason = text("cuDNN cannot compile its plans: ", library().error_string(status));
      continue;
    }
    const int64_t offset = plan.scratchpad().reserve(
        kFenceBytes + compiled.get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE).at(0));
    const auto call = std::make_shared<Call>(gpu, graph, compiled, offset);
    plan.add(text(version(), " ", description, ", ", graph.operation_count(), " nodes, plan ", index,
                  " of engine ", number_of(engine_of(configurations[index]))),
             call);
    return std::nullopt;
  }
  return Declined{reason};
}

}  // namespace

std::optional<Declined> add_graph(Plan& plan, const Graph& graph, int variant,
                                  const std::string& description) {
  try {
    return add_suggestion(plan, graph, variant, description);
  } catch (const disk_cache::Forbidden&) {
    throw;
  } catch (const Error& refusal) {
    return Declined{refusal.what()};
  }
}

}  // namespace fuseprim::impl::gpu::cudnn

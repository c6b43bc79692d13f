#include "gpu/fft/cufft.hpp"

#include "common/disk_cache.hpp"
#include "gpu/device/contracts/fft.hpp"
#include "gpu/fft/cufft_call.hpp"
#include "gpu/kernel/builder.hpp"
#include "gpu/map/map.hpp"
#include "gpu/runtime/compiler.hpp"

namespace fuseprim::impl::gpu {
namespace {

// A call, and which of its sides are in the scratchpad. Those have no offsets yet.
struct Staging {
  bool packs;
  bool unpacks;
  CufftCall call;

  bool ends_in_map(const FftProblem& problem) const { return unpacks || !problem.epilogue.is_bare(); }
};

View dense_in_order(const Dims& dims, DataType type, const Dims& order) {
  return {.slot = kScratchpadSlot, .type = type, .strides = strides_in_order(dims, order)};
}

int complex_size(const FftProblem& problem) { return size_of(type_of(problem.epilogue.domain, true)); }

// From the fewest maps to the most. The last goes through the scratchpad on both sides, and always exists.
std::vector<Staging> stagings_of(const Plan& plan, const FftProblem& problem) {
  const View& dst = problem.epilogue.dst();
  // complex_to_real overwrites its input.
  const bool takes_src = problem.reads_src_as_is() && !problem.gives_reals() &&
                         plan.alignment_of(problem.src) >= complex_size(problem);
  const bool takes_dst = problem.may_stage_in_dst() && plan.alignment_of(dst) >= complex_size(problem);
  std::vector<Staging> stagings;
  for (const bool packs : {false, true}) {
    for (const bool unpacks : {false, true}) {
      if ((!packs && !takes_src) || (!unpacks && !takes_dst)) continue;
      const Dims order = cufft_order(problem, packs ? dst : problem.src);
      const View input =
          packs ? dense_in_order(problem.src_dims(), problem.input_type(), order) : problem.src;
      const View output = unpacks ? dense_in_order(problem.epilogue.dims, problem.result_type(), order) : dst;
      if (const std::optional<CufftCall> call = express_for_cufft(problem, input, output))
        stagings.push_back({packs, unpacks, *call});
    }
  }
  return stagings;
}

void reserve(Plan& plan, CufftCall::Side& side, const Dims& dims) {
  side.view.offset = plan.scratchpad().reserve(dims, side.view.type).offset;
}

View as_reals(View complex) {
  complex.type = is_double(complex.type) ? fuseprim_f64 : fuseprim_f32;
  std::ranges::for_each(complex.strides, [](int64_t& stride) { stride *= 2; });
  return complex;
}

// Keeps, along the halved axis, the frequencies that are their own mirror images: 0, and half an even length.
Map at_own_mirrors(const FftProblem& problem, Map map) {
  const int halved = problem.axes.back();
  const bool has_two = problem.length() % 2 == 0;
  map.dims[halved] = has_two ? 2 : 1;
  for (Dims* strides : map.all_strides()) (*strides)[halved] *= has_two ? problem.length() / 2 : 0;
  return map;
}

// cuFFT's result is undefined unless those frequencies have X[k] = conj(X[-k]) along the other axes. NumPy's
// is that of the part which does, so this writes (X[k] + conj(X[-k])) / 2 over them.
void add_symmetry(Plan& plan, const FftProblem& problem, const View& packed) {
  if (problem.axes.size() == 1) {
    Map zeros{problem.src_dims(), as_reals(packed), problem.epilogue.domain};
    zeros.dst().offset += size_of(zeros.dst().type);
    return add_map(plan, at_own_mirrors(problem, zeros).starting_from(0));
  }
  const Map planes = at_own_mirrors(problem, problem.loading(packed));
  const std::span others = std::span(problem.axes).first(problem.axes.size() - 1);
  // Along each axis, 0 is its own mirror image and the rest run backwards.
  for (int piece = 0; piece < 1 << others.size(); ++piece) {
    Map direct = planes;
    for (size_t index = 0; index < others.size(); ++index) {
      const int axis = others[index];
      direct =
          (piece >> index & 1) == 0 ? direct.slice(axis, 0, 1) : direct.slice(axis, 1, planes.dims[axis] - 1);
    }
    Map map = direct;
    for (View& mirrored : map.inputs) {
      for (const int axis : others) {
        mirrored.offset += (map.dims[axis] - 1) * mirrored.strides[axis] * size_of(mirrored.type);
        mirrored.strides[axis] *= -1;
      }
    }
    if (is_complex(problem.src.type)) map.append({fuseprim_eltwise_conj});
    const std::optional<View> window = problem.window ? std::optional(direct.inputs.back()) : std::nullopt;
    map.append(fuseprim_binary_add, map.dequantize({direct.inputs.front(), {}, window}));
    map.append(fuseprim_binary_mul, Value::constant(0.5));
    add_map(plan, map);
  }
}

void add_input(Plan& plan, const FftProblem& problem, Staging& staging) {
  if (!staging.packs) return plan.rely_on(problem.src, complex_size(problem));
  reserve(plan, staging.call.input, problem.src_dims());
  add_map(plan, problem.loading(staging.call.input.view));
  if (problem.gives_reals()) add_symmetry(plan, problem, staging.call.input.view);
}

std::optional<Declined> add_staged(Plan& plan, const FftProblem& problem, Staging staging) {
  CufftCall& call = staging.call;
  add_input(plan, problem, staging);
  if (!staging.unpacks) {
    plan.rely_on(problem.epilogue.dst(), complex_size(problem));
  } else if (staging.packs && problem.input_type() == problem.result_type()) {
    call.output = call.input;
  } else {
    reserve(plan, call.output, problem.epilogue.dims);
  }
  if (std::optional<Declined> declined = add_cufft_call(plan, call)) return declined;
  if (staging.ends_in_map(problem)) add_map(plan, problem.epilogue.reading(call.output.view));
  return std::nullopt;
}

bool only_drops_imaginary_parts(const FftProblem& problem) {
  return problem.gives_reals() && problem.length() == 1;
}

bool is_real_batch(const FftProblem& problem) {
  int64_t transforms = problem.dims.product();
  for (const int axis : problem.axes) transforms /= problem.dims[axis];
  return (problem.reads_reals() || problem.gives_reals()) && transforms > 1;
}

// cuFFT transforms real lines of odd length in pairs, so one's NaN or rounding errors would reach the other.
bool would_mix_transforms(const FftProblem& problem) {
  return is_real_batch(problem) && problem.length() % 2 == 1;
}

// The real result is the real part of the inverse of X[0], 2 X[1], ..., 2 X[n / 2], 0, ..., 0.
void add_one_sided_spectrum(Plan& plan, const FftProblem& problem, const View& spectrum) {
  const int halved = problem.axes.back();
  const int64_t given = problem.src_dims()[halved];
  add_map(plan, problem.loading(spectrum).slice(halved, 0, 1));
  Map doubled = problem.loading(spectrum).slice(halved, 1, given - 1);
  doubled.append(fuseprim_binary_mul, Value::constant(2));
  add_map(plan, doubled);
  const Map whole{problem.dims, spectrum, problem.epilogue.domain};
  add_map(plan, whole.slice(halved, given, problem.length() - given).starting_from(0));
}

void add_as_complex(Plan& plan, const FftProblem& problem) {
  const Domain domain = problem.epilogue.domain;
  const View work = plan.scratchpad().reserve(problem.dims, type_of(domain, true),
                                              cufft_order(problem, problem.epilogue.dst()));
  problem.reads_reals() ? add_map(plan, problem.loading(work)) : add_one_sided_spectrum(plan, problem, work);
  add_cufft(plan, {.alg = problem.is_inverse() ? fuseprim_fft_inverse : fuseprim_fft_forward,
                   .dims = problem.dims,
                   .axes = problem.axes,
                   .src = work,
                   .epilogue = {problem.dims, work, domain}});
  add_map(plan, problem.epilogue.reading(problem.gives_reals() ? as_reals(work) : work));
}

// Adds the kernel that writes the callback's arguments, places cuFFT's output after them, and returns the
// callback's source.
std::string add_callback_arguments(Plan& plan, const FftProblem& problem, CufftCall::Side& output) {
  // The callback gets an offset into the output, so that gives the loop its order.
  Map epilogue = problem.epilogue;
  View transformed = output.view;
  std::vector<Dims*> strides = epilogue.all_strides();
  strides.insert(strides.begin(), &transformed.strides);
  collapse(epilogue.dims, strides);

  KernelBuilder kernel(plan, epilogue);
  kernel.access_by_rows(1);
  const Tensor header = kernel.add_tensor(View{.slot = kScratchpadSlot, .offset = plan.scratchpad().size()});
  const int64_t start = plan.scratchpad().reserve(kernel.loop_bytes());
  reserve(plan, output, problem.epilogue.dims);
  kernel.launch(fft::fft_callback_kernel,
                {.header = header,
                 .header_bytes = static_cast<int>(output.view.offset - start),
                 .transformed = id_of(output.view.type)},
                {}, {.blocks = 1, .threads = kWarp, .overlaps = false}, "the callback's arguments");
  return plan.launches().back().kernel.text;
}

}  // namespace

void add_cufft(Plan& plan, const FftProblem& problem) {
  if (only_drops_imaginary_parts(problem)) {
    const View complex = plan.scratchpad().reserve(problem.dims, problem.input_type());
    const std::vector others(problem.axes.begin(), problem.axes.end() - 1);
    others.empty() ? add_map(plan, problem.loading(complex))
                   : add_cufft(plan, problem.first_part(others, complex));
    return add_map(plan, problem.epilogue.reading(as_reals(complex)));
  }
  if (would_mix_transforms(problem)) return add_as_complex(plan, problem);

  std::string reason;
  for (const Staging& staging : stagings_of(plan, problem)) {
    Plan branch = plan.branch();
    const std::optional<Declined> declined = add_staged(branch, problem, staging);
    if (!declined) return plan.add(branch);
    reason = declined->reason;
  }
  fail(fuseprim_runtime_error, "the transform of ", problem.dims, " cannot be planned: ", reason);
}

std::optional<Declined> add_cufft_with_callback(Plan& plan, const FftProblem& problem,
                                                const Modes& /*modes*/) {
  if (only_drops_imaginary_parts(problem)) return Declined{"the real length is 1"};
  const std::vector<Staging> stagings = stagings_of(plan, problem);
  // With a callback it pairs more of them.
  const bool has_plain_lines = problem.length() > 2 && problem.src.strides[problem.axes.back()] == 1;
  if (would_mix_transforms(problem) || (is_real_batch(problem) && !has_plain_lines))
    return Declined{"cuFFT would mix real lines that are odd, strided or of length 2"};
  if (!stagings.front().ends_in_map(problem)) return Declined{"cuFFT writes dst with nothing to fuse"};
  // cuFFT may keep partial results in its output, so that is never dst.
  Staging staging = *std::ranges::find_if(stagings, &Staging::unpacks);
  add_input(plan, problem, staging);
  const std::string source = add_callback_arguments(plan, problem, staging.call.output);
  StoreCallback callback;
  try {
    callback.code = compile_for_linking(source, facts_of(plan).capability);
  } catch (const disk_cache::Forbidden&) {
    throw;
  } catch (const Error& failure) {
    return Declined{text("the callback does not compile: ", failure.what())};
  }
  return add_cufft_call(plan, staging.call, callback);
}

int maps_around_cufft(const Plan& plan, const FftProblem& problem) {
  if (only_drops_imaginary_parts(problem)) return 2;
  // Two maps, and a transform of twice the size.
  if (would_mix_transforms(problem)) return 4;
  const Staging best = stagings_of(plan, problem).front();
  return (best.packs ? 1 : 0) + (best.ends_in_map(problem) ? 1 : 0);
}

}  // namespace fuseprim::impl::gpu

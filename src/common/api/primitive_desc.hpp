#pragma once

#include "common/api/boundary.hpp"
#include "common/api/recording.hpp"
#include "common/dispatch/dispatch.hpp"
#include "common/dispatch/family.hpp"
#include "common/dispatch/resizer.hpp"

struct fuseprim_primitive_desc {
  std::shared_ptr<const fuseprim::impl::Planned> planned;
  std::shared_ptr<fuseprim::impl::KernelFamily> family;      // may be null
  std::shared_ptr<const fuseprim::impl::RecordedCall> call;  // for a graph that takes it
};

namespace fuseprim::impl {

// Compiles and loads what the plan needs.
std::shared_ptr<const Program> build_program(const fuseprim_primitive_desc& desc);

// The body of every fuseprim_*_primitive_desc_create. `describe` takes a Describer that knows the output, and
// `resize` a Resizer. Both refer to the entry point's own parameters, as `output` does. `record` comes from
// `call_of`.
template <class Describe, class Resize, class Record>
fuseprim_status_t create_primitive_desc(fuseprim_primitive_kind_t kind, fuseprim_primitive_desc_t* desc,
                                        const_fuseprim_engine_t engine, const_fuseprim_primitive_attr_t attr,
                                        int output_id, const_fuseprim_memory_desc_t& output,
                                        const Describe& describe, const Resize& resize,
                                        const Record& record) {
  return create_handle(name_of(kind), desc, [&] {
    const fuseprim_engine_kind_t on = FUSEPRIM_GIVEN(engine).place.kind;
    require(output != nullptr, ArgName{output_id}, " is null");
    const auto described = [&](const Attributes& attributes) {
      Describer describer(kind, on, attributes, output_id, *output);
      return describe(describer);
    };
    const Attributes& attributes = or_defaults(attr);
    fuseprim_primitive_desc result;
    if (output->placeholder != 0) {
      result.planned = unplanned(kind, *engine, described(attributes));
    } else {
      result.planned = dispatch(kind, *engine, attributes, described(attributes));
      result.family = KernelFamily::of(*engine, attributes, [&](int sample) {
        Resizer resizer(sample);
        return described(resizer.apply(resize, output, attributes));
      });
    }
    auto call = std::make_shared<RecordedCall>(RecordedCall{{kind, output_id}, {}, attributes});
    record(*call);
    result.call = std::move(call);
    return result;
  });
}

}  // namespace fuseprim::impl

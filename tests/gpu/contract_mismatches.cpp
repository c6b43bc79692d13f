// Compiling this file is the test: a launch that breaks its kernel's contract must be ill-formed.
#include "gpu/device/contracts/map.hpp"
#include "gpu/device/contracts/matmul.hpp"

namespace fuseprim::impl::gpu {
namespace {

// Each takes the struct as a parameter, so that a mistake is false and no error.
template <class Arguments>
constexpr bool kTakesAll = requires { Arguments{.runs = 8, .elements = 32, .first_block = 0}; };
template <class Arguments>
constexpr bool kTakesTooFew = requires { Arguments{.runs = 8}; };
template <class Arguments>
constexpr bool kTakesUnknown =
    requires { Arguments{.runs = 8, .elements = 32, .first_block = 0, .rows = 4}; };
template <class Arguments>
constexpr bool kTakesWrongType = requires { Arguments{.runs = 8, .elements = Real(0), .first_block = 0}; };
template <class Shape>
constexpr bool kTakesNoFlag = requires { Shape{.lines = 1, .lanes = 1, .piece = {1, 1}}; };

static_assert(kTakesAll<map::Arguments>);
static_assert(!kTakesAll<map::TransposeArguments>);
static_assert(!kTakesTooFew<map::Arguments>);
static_assert(!kTakesUnknown<map::Arguments>);
static_assert(!kTakesWrongType<map::Arguments>);
static_assert(!kTakesNoFlag<matmul::PanelShape>);

}  // namespace
}  // namespace fuseprim::impl::gpu

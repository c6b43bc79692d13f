find_package(OpenMP REQUIRED COMPONENTS CXX)
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(DNNL_LIBRARY NAMES fuseprim_dnnl dnnl REQUIRED)
find_path(HWY_INCLUDE_DIR hwy/highway.h REQUIRED)
find_path(POCKETFFT_INCLUDE_DIR pocketfft_hdronly.h REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
fuseprim_add_backend(cpu ${sources})
target_include_directories(fuseprim_cpu SYSTEM PRIVATE ${DNNL_INCLUDE_DIR} ${HWY_INCLUDE_DIR})
set_source_files_properties(fft/lines.cpp PROPERTIES COMPILE_OPTIONS "-isystem;${POCKETFFT_INCLUDE_DIR}")
target_link_libraries(fuseprim_cpu PRIVATE ${DNNL_LIBRARY} OpenMP::OpenMP_CXX)
# Each Highway target compiles every kernel again, so there are three. The last is whatever the compiler assumes.
target_compile_definitions(fuseprim_cpu PRIVATE HWY_HEADER_ONLY
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR))")
# Pairing the loads of words that were just stored one by one makes them wait for all earlier stores.
target_compile_options(fuseprim_cpu PRIVATE -fno-tree-slp-vectorize)
fuseprim_avoid_string_instructions(fuseprim_cpu)
# Each step of a chain rounds its own result.
set_source_files_properties(kernels/arithmetic.cpp kernels/native.cpp kernels/product.cpp convolution/kernels.cpp PROPERTIES
  COMPILE_OPTIONS -ffp-contract=off)
# GCC only interleaves independent chains of operations if it schedules before it allocates registers.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set_source_files_properties(kernels/eltwise.cpp kernels/power.cpp attention/kernels.cpp PROPERTIES COMPILE_OPTIONS -fschedule-insns)
endif()

fuseprim_precompile(fuseprim_cpu <common/plan.hpp> <common/problem.hpp>)
# The vector kernels have options of their own, and parsing is little of their time.
file(GLOB kernels kernels/*.cpp */kernels.cpp scan/scaled_kernels.cpp)
set_source_files_properties(${kernels} fft/lines.cpp pooling/scatter_pairs.cpp rows/sweeps.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

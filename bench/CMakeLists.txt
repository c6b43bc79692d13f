function(fuseprim_add_bench_program name)
  add_executable(bench_${name} native/${name}.cpp)
  target_link_libraries(bench_${name} PRIVATE fuseprim::fuseprim ${ARGN})
  add_dependencies(bench_${name} fuseprim_backends)
  add_dependencies(bench_native bench_${name})
endfunction()

# Building `bench_native` builds every compiled part of the benchmark.
add_custom_target(bench_native)
fuseprim_add_bench_program(creation)
fuseprim_add_bench_program(graphs)

if(FUSEPRIM_CUDA)
  fuseprim_add_bench_program(cuda_calls CUDA::cuda_driver CUDA::cublasLt CUDA::nvrtc)
endif()

if(FUSEPRIM_CPU)
  find_path(BENCH_DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
  find_library(BENCH_DNNL_LIBRARY NAMES fuseprim_dnnl dnnl REQUIRED)
  add_library(bench_dnnl INTERFACE)
  target_include_directories(bench_dnnl SYSTEM INTERFACE ${BENCH_DNNL_INCLUDE_DIR})
  target_link_libraries(bench_dnnl INTERFACE ${BENCH_DNNL_LIBRARY})

  fuseprim_add_bench_program(cpu_calls bench_dnnl)
  fuseprim_add_bench_program(cpu_sizes)

  add_library(bench_onednn MODULE native/onednn_peer.cpp)
  target_include_directories(bench_onednn PRIVATE ${public_headers})
  target_link_libraries(bench_onednn PRIVATE bench_dnnl)
  # A build folder that is copied to another machine finds oneDNN in its own lib.
  set_target_properties(bench_onednn PROPERTIES BUILD_RPATH $ORIGIN)
  fuseprim_limit_exports(bench_onednn)
  add_dependencies(bench_native bench_onednn)
endif()

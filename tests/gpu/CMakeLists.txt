# A libcuda.so.1 that runs the CUDA backend on the host. It comes first among the backend's libraries, so it
# also replaces parts of NVRTC, cuBLASLt and cuFFT.
file(GLOB emulator_sources CONFIGURE_DEPENDS emulator/*.cpp)
add_library(cuda_emulator SHARED ${emulator_sources})
set(emulator_folder ${PROJECT_BINARY_DIR}/emulator)
set_target_properties(cuda_emulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
                                               LIBRARY_OUTPUT_DIRECTORY ${emulator_folder})
target_compile_definitions(cuda_emulator PRIVATE
  FUSEPRIM_NVRTC="libnvrtc.so.${CUDAToolkit_VERSION_MAJOR}"
  FUSEPRIM_HOST_COMPILER="${CMAKE_CXX_COMPILER}"
  FUSEPRIM_EMULATOR_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}/emulator"
  FUSEPRIM_EMULATOR_LIBRARY="$<TARGET_FILE:cuda_emulator>")
# Fibers jump between stacks, which shadow stacks forbid.
target_compile_options(cuda_emulator PRIVATE -fcf-protection=none)
target_link_libraries(cuda_emulator PRIVATE CUDA::cublasLt ${CMAKE_DL_LIBS})

add_library(contract_mismatches OBJECT contract_mismatches.cpp)
target_include_directories(contract_mismatches PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/src/gpu/device)

fuseprim_add_cases(${CMAKE_CURRENT_SOURCE_DIR})
add_dependencies(fuseprim_tests cuda_emulator)

# libstdc++ comes right after the sanitizer, which has to find its exception handling at start-up.
foreach(library asan stdc++)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=lib${library}.so OUTPUT_VARIABLE path
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  string(APPEND preloaded "${path} ")
endforeach()
set(emulated LD_LIBRARY_PATH=${emulator_folder} LD_PRELOAD=${preloaded}
             ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1
             FUSEPRIM_CACHE_DIR=${emulator_folder}/kernels FUSEPRIM_TEST_MAX_ELEMENTS=60000)

foreach(architecture 80 90 100)
  fuseprim_add_shards(compile_for_sm_${architecture} 1 FILTER KernelFamilies.* LABEL slow
    ENVIRONMENT LD_LIBRARY_PATH=${emulator_folder} FUSEPRIM_CACHE_DIR= FUSEPRIM_EMULATED_SM=${architecture}
                FUSEPRIM_EMULATED_COMPILE_ONLY=1)
endforeach()
fuseprim_add_shards(emulated 2 FILTER Random.*_wild_0/cuda ENVIRONMENT ${emulated} FUSEPRIM_TEST_PROBLEMS=1)
fuseprim_add_shards(emulated_indexed 1 FILTER Indexed.*/cuda:BadIndices.*-*Graph* LABEL slow ENVIRONMENT ${emulated})
fuseprim_add_shards(emulated_narrow 1 FILTER Narrow.*/cuda LABEL slow ENVIRONMENT ${emulated})
fuseprim_add_shards(emulated_samples 1 FILTER OtherSizes.* LABEL slow
  ENVIRONMENT ${emulated} FUSEPRIM_EMULATED_SM=90 FUSEPRIM_TEST_PROBLEMS=2)
# With few multiprocessors, small problems give each block many tiles.
fuseprim_add_shards(emulated_hopper 1 FILTER HopperKernels.*:WideningKernel.*:ChainKernels.*:AttentionKernels.*:RowKernels.LongRowsAre* LABEL slow
  ENVIRONMENT ${emulated} FUSEPRIM_EMULATED_SM=90 FUSEPRIM_EMULATED_MULTIPROCESSORS=2)
fuseprim_add_shards(emulated_ampere 1 FILTER WideningKernel.Blocks*:WideningKernel.TakesSrc*:GradientKernels.* LABEL slow
  ENVIRONMENT ${emulated} FUSEPRIM_EMULATED_SM=80 FUSEPRIM_EMULATED_MULTIPROCESSORS=2)
fuseprim_add_shards(more_emulated 4 FILTER Random.*_1/cuda LABEL slow
  ENVIRONMENT ${emulated} FUSEPRIM_TEST_PROBLEMS=1)

find_package(OpenMP REQUIRED COMPONENTS CXX)
fuseprim_add_cases(${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(fuseprim_tests PRIVATE OpenMP::OpenMP_CXX)
if(CMAKE_CXX_FLAGS_RELEASE MATCHES -fsanitize=thread)
  target_sources(fuseprim_tests PRIVATE openmp_ordering.cpp)
endif()

# Older processors take other kernels, ours and oneDNN's, and more threads divide the work differently.
set(avx2 FUSEPRIM_MAX_CPU_ISA=avx2 ONEDNN_MAX_CPU_ISA=AVX2)
set(baseline FUSEPRIM_MAX_CPU_ISA=baseline ONEDNN_MAX_CPU_ISA=SSE41)
set(vnni ONEDNN_MAX_CPU_ISA=AVX512_CORE_VNNI)
set(bf16 ONEDNN_MAX_CPU_ISA=AVX512_CORE_BF16)
set(threads OMP_NUM_THREADS=7)
# Some implementations take nothing on them.
set(seed 3)
foreach(variant avx2 baseline vnni threads bf16)
  set(environment OMP_WAIT_POLICY=passive ${${variant}})
  fuseprim_add_shards(cpu_${variant} 1 FILTER Cpu*:*Sweep*cpu LABEL slow ENVIRONMENT ${environment})
  fuseprim_add_shards(cpu_${variant}_random 1 FILTER Random.*cpu-*reaches* LABEL slow
    ENVIRONMENT ${environment} FUSEPRIM_TEST_PROBLEMS=10 FUSEPRIM_TEST_SEED=${seed})
  math(EXPR seed "${seed} + 1")
endforeach()
set_tests_properties(cpu_avx2_1 PROPERTIES LABELS "")

# Plain loops stand in for AMX's tiles.
set(amx OMP_WAIT_POLICY=passive FUSEPRIM_EMULATED_AMX=1)
fuseprim_add_shards(cpu_amx 1 FILTER CpuAttention.Bf16*:CpuWidening.Bf16* ENVIRONMENT ${amx})
fuseprim_add_shards(cpu_amx_attention 1 FILTER *Attention*cpu:Random.attention*cpu LABEL slow ENVIRONMENT ${amx})
fuseprim_add_shards(cpu_amx_widening 1 FILTER Random.quantized*_tidy_0/cpu:Random.grouped_matmul_tidy_0/cpu LABEL slow
  ENVIRONMENT ${amx})

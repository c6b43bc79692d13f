find_package(Threads REQUIRED)
find_path(GTEST_INCLUDE_DIR gtest/gtest.h REQUIRED)
find_library(GTEST_LIBRARY NAMES fuseprim_gtest gtest REQUIRED)
add_library(GTest::gtest UNKNOWN IMPORTED GLOBAL)
set_target_properties(GTest::gtest PROPERTIES
  IMPORTED_LOCATION ${GTEST_LIBRARY}
  INTERFACE_INCLUDE_DIRECTORIES ${GTEST_INCLUDE_DIR}
  INTERFACE_LINK_LIBRARIES Threads::Threads)

# The harness and the references are where a run spends its time, and the cases where the compiler does.
file(GLOB_RECURSE support CONFIGURE_DEPENDS reference/*.cpp harness/*.cpp common/*.cpp)
list(FILTER support EXCLUDE REGEX "_test\\.cpp$")
add_library(fuseprim_test_support OBJECT ${support})
target_compile_options(fuseprim_test_support PRIVATE -O2 -fno-math-errno)
target_include_directories(fuseprim_test_support PUBLIC . ${generated}/tests)
target_link_libraries(fuseprim_test_support PUBLIC fuseprim GTest::gtest ${CMAKE_DL_LIBS})
fuseprim_precompile(fuseprim_test_support <common/primitives/primitives.hpp>)

add_executable(fuseprim_tests)
target_compile_options(fuseprim_tests PRIVATE -O0)
target_include_directories(fuseprim_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(fuseprim_tests PRIVATE fuseprim_test_support)
fuseprim_precompile(fuseprim_tests <common/primitives/primitives.hpp> <harness/fixture.hpp>)

function(fuseprim_add_cases folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  target_sources(fuseprim_tests PRIVATE ${sources})
endfunction()
fuseprim_add_cases(harness)
fuseprim_add_cases(common)

function(fuseprim_add_shards name count)
  cmake_parse_arguments(PARSE_ARGV 2 shard "" "FILTER;LABEL" "ENVIRONMENT")
  foreach(number RANGE 1 ${count})
    math(EXPR index "${number} - 1")
    add_test(NAME ${name}_${number} COMMAND fuseprim_tests --gtest_brief=1 --gtest_filter=${shard_FILTER})
    set_tests_properties(${name}_${number} PROPERTIES
      LABELS "${shard_LABEL}"
      SKIP_RETURN_CODE 77
      ENVIRONMENT "GTEST_TOTAL_SHARDS=${count};GTEST_SHARD_INDEX=${index};${shard_ENVIRONMENT}")
  endforeach()
endfunction()

# Shards run side by side, so waiting threads must yield their cores.
fuseprim_add_shards(suite_cpu 4 FILTER -*cuda*:Random.*_large_1/* ENVIRONMENT OMP_WAIT_POLICY=passive)
fuseprim_add_shards(suite_cuda 8 FILTER *cuda*)
fuseprim_add_shards(more_random_cpu 2 FILTER Random.*cpu LABEL slow
  ENVIRONMENT OMP_WAIT_POLICY=passive FUSEPRIM_TEST_SEED=2)

if(FUSEPRIM_CPU)
  add_subdirectory(cpu)
endif()
if(FUSEPRIM_CUDA)
  add_subdirectory(gpu)
endif()
include(pytest.cmake)

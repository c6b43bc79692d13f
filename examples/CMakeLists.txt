add_subdirectory(guide)
add_subdirectory(llama)

foreach(example add_nn1 transposed_product scales_and_post_ops pitched_fft)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE fuseprim::fuseprim)
  target_compile_options(${example} PRIVATE -pedantic)
  add_test(NAME example_${example} COMMAND ${example})
endforeach()

target_link_libraries(pitched_fft PRIVATE m)
if(FUSEPRIM_CUDA)
  target_link_libraries(pitched_fft PRIVATE CUDA::cudart_static)
  target_compile_definitions(pitched_fft PRIVATE HAS_CUDA_RUNTIME)
endif()

if(FUSEPRIM_PYTHON)
  add_test(NAME example_spectrogram
           COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/spectrogram.py spectrogram.png)
  set_tests_properties(example_spectrogram PROPERTIES
    ENVIRONMENT_MODIFICATION PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/python)
endif()

add_executable(digits digits/main.cpp digits/data.cpp digits/network.cpp)
target_link_libraries(digits PRIVATE fuseprim::fuseprim)
# The wrapper promises to need no more than this.
set_target_properties(digits PROPERTIES CXX_STANDARD 17)
target_compile_options(digits PRIVATE -pedantic-errors)

set(FUSEPRIM_DIGITS "" CACHE FILEPATH "The UCI handwritten digits, as scikit-learn's digits.csv")
if(FUSEPRIM_DIGITS)
  add_test(NAME example_digits COMMAND digits ${FUSEPRIM_DIGITS})
  # Other tests run beside it, so waiting threads must yield their cores.
  set_tests_properties(example_digits PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
endif()
add_test(NAME example_digits_bad_data COMMAND digits ${CMAKE_CURRENT_LIST_FILE})
set_tests_properties(example_digits_bad_data PROPERTIES PASS_REGULAR_EXPRESSION "line 1: expected 64 pixels")

find_path(LLAMA_JSON_INCLUDE_DIR nlohmann/json.hpp)
find_path(LLAMA_CLI11_INCLUDE_DIR CLI/CLI.hpp)
if(NOT LLAMA_JSON_INCLUDE_DIR OR NOT LLAMA_CLI11_INCLUDE_DIR)
  return()
endif()

add_executable(llama checkpoint.cpp commands.cpp config.cpp generator.cpp main.cpp model.cpp replay.cpp weights.cpp)
target_include_directories(llama SYSTEM PRIVATE ${LLAMA_JSON_INCLUDE_DIR} ${LLAMA_CLI11_INCLUDE_DIR})
target_link_libraries(llama PRIVATE fuseprim::fuseprim)
add_dependencies(llama fuseprim_backends)
# Only the generator runs between steps. The rest would take far longer to optimize than to run.
set_source_files_properties(checkpoint.cpp commands.cpp config.cpp main.cpp model.cpp weights.cpp
                            PROPERTIES COMPILE_OPTIONS -O0)
if(FUSEPRIM_CUDA)
  target_link_libraries(llama PRIVATE CUDA::cudart_static)
  target_compile_definitions(llama PRIVATE HAS_CUDA_RUNTIME)
endif()

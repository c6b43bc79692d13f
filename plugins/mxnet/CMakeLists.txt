find_file(MXNET_INTERFACE_SOURCE lib_api.cc PATHS ${FUSEPRIM_MXNET}/src NO_DEFAULT_PATH NO_CACHE REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(fuseprim_mxnet MODULE ${sources} ${MXNET_INTERFACE_SOURCE})
set_source_files_properties(${MXNET_INTERFACE_SOURCE} PROPERTIES COMPILE_OPTIONS -w)
target_include_directories(fuseprim_mxnet SYSTEM PRIVATE ${FUSEPRIM_MXNET}/include)
target_link_libraries(fuseprim_mxnet PRIVATE fuseprim::fuseprim ${CMAKE_DL_LIBS})
# The library does the arithmetic; this code only translates.
target_compile_options(fuseprim_mxnet PRIVATE $<$<CONFIG:Release>:-O1>)
add_dependencies(fuseprim_mxnet fuseprim_backends)
fuseprim_precompile(fuseprim_mxnet <mxnet/lib_api.h> <fuseprim/graph.hpp>)
set_source_files_properties(${MXNET_INTERFACE_SOURCE} src/training_mode.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

# One file shares classes with libmxnet.so. A function that takes a std::string shows which ABI they have.
set(get_attr_map _ZN4nnvm2Op10GetAttrMapERK)
file(STRINGS ${FUSEPRIM_MXNET}/libmxnet.so symbol REGEX "^${get_attr_map}" LIMIT_COUNT 1)
if(NOT symbol)
  message(FATAL_ERROR "${FUSEPRIM_MXNET}/libmxnet.so does not export nnvm::Op::GetAttrMap")
endif()
string(COMPARE NOTEQUAL ${symbol} ${get_attr_map}Ss has_cxx11_abi)
set_property(SOURCE src/training_mode.cpp PROPERTY COMPILE_DEFINITIONS
             _GLIBCXX_USE_CXX11_ABI=${has_cxx11_abi} MXNET_GET_ATTR_MAP="${symbol}" MSHADOW_STAND_ALONE=1
             MSHADOW_USE_F16C=0)
# MXNet's other headers are not valid C++20.
set_property(SOURCE src/training_mode.cpp PROPERTY COMPILE_OPTIONS -std=c++17)

# lib_api.h does not mark its entry points, so hidden visibility would remove them. The script hides the rest,
# which matters: libmxnet.so exports its own copy of lib_api.cc.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(fuseprim_mxnet PROPERTIES CXX_VISIBILITY_PRESET default LINK_DEPENDS ${exports})
# MXNet closes its extensions at exit, when operator states may still be alive.
target_link_options(fuseprim_mxnet PRIVATE -Wl,--version-script=${exports} -Wl,-z,nodelete -Wl,-z,defs)

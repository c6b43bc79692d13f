# With pytest's log capture, PyTorch writes out every graph that it traces.
set(pytest -m pytest -q -rs -p no:cacheprovider -p no:logging)

if(FUSEPRIM_MXNET_PYTHON)
  add_test(NAME mxnet COMMAND ${FUSEPRIM_MXNET_PYTHON} ${pytest} -W ignore::DeprecationWarning
                              ${CMAKE_CURRENT_SOURCE_DIR}/plugins/mxnet)
  set_tests_properties(mxnet PROPERTIES
    LABELS slow
    COST 100
    ENVIRONMENT "PYTHONPATH=${FUSEPRIM_MXNET}/..;FUSEPRIM_MXNET_LIBRARY=$<TARGET_FILE:fuseprim_mxnet>")
endif()

if(NOT FUSEPRIM_PYTHON)
  return()
endif()

function(fuseprim_add_pytest name label path)
  add_test(NAME ${name} COMMAND ${Python_EXECUTABLE} ${pytest} tests/${path} ${ARGN}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set(imports ${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}:${CMAKE_CURRENT_SOURCE_DIR}/harness)
  # pytest, SymPy and Transformers are installed without bytecode, and take seconds to compile at each start.
  set_tests_properties(${name} PROPERTIES
    LABELS ${label}
    ENVIRONMENT "FUSEPRIM_BUILD_DIR=${PROJECT_BINARY_DIR};OMP_WAIT_POLICY=passive;PYTHONDONTWRITEBYTECODE=;FUSEPRIM_COMPILE_AHEAD=0"
    ENVIRONMENT_MODIFICATION PYTHONPATH=path_list_prepend:${imports})
endfunction()

fuseprim_add_pytest(python quick bindings/python --ignore=tests/bindings/python/slow)
fuseprim_add_pytest(pytorch quick plugins/pytorch --ignore=tests/plugins/pytorch/slow)
fuseprim_add_pytest(graph quick common/graph)
if(FUSEPRIM_CUDA)
  fuseprim_add_pytest(emulated_graphs slow common/graph -k "cuda and (random or reshape or residual or rotations)")
  get_directory_property(emulated DIRECTORY gpu DEFINITION emulated)
  set_property(TEST emulated_graphs APPEND PROPERTY ENVIRONMENT ${emulated} FUSEPRIM_TEST_PROBLEMS=3)
endif()
fuseprim_add_pytest(manual quick docs)
fuseprim_add_pytest(interface quick abi)
fuseprim_add_pytest(tools quick tools --ignore=tests/tools/test_wheel.py)
fuseprim_add_pytest(disk_cache quick common/test_disk_cache.py)
fuseprim_add_pytest(cuda_compiler slow gpu/runtime/test_compiler.py)
fuseprim_add_pytest(cuda_host quick gpu/runtime/test_host.py)
fuseprim_add_pytest(cuda_new_sizes slow gpu/test_new_sizes.py)
fuseprim_add_pytest(cuda_errata slow gpu/test_errata.py)
fuseprim_add_pytest(cuda_processes slow gpu/runtime/test_cuda_processes.py)
fuseprim_add_pytest(processes slow common/test_processes.py)
fuseprim_add_pytest(installed slow cmake)
fuseprim_add_pytest(rust slow bindings/rust)
fuseprim_add_pytest(wheel slow tools/test_wheel.py)
set_tests_properties(cuda_processes PROPERTIES RUN_SERIAL ON)
if(FUSEPRIM_CPU)
  fuseprim_add_pytest(bench slow bench)
  set_tests_properties(bench PROPERTIES COST 100)
endif()

set(FUSEPRIM_MODEL_LIBRARIES ${PROJECT_SOURCE_DIR}/.deps/models/packages CACHE PATH
    "A folder with transformers, timm and expecttest, for the PyTorch backend's slow tests")
foreach(name models opinfo pretrained)
  fuseprim_add_pytest(pytorch_${name} slow plugins/pytorch/slow/test_${name}.py)
  set_property(TEST pytorch_${name} APPEND PROPERTY ENVIRONMENT_MODIFICATION
               PYTHONPATH=path_list_append:${FUSEPRIM_MODEL_LIBRARIES})
endforeach()

if(FUSEPRIM_CPU AND TARGET llama)
  fuseprim_add_pytest(llama slow examples/test_llama.py)
  set_property(TEST llama APPEND PROPERTY ENVIRONMENT_MODIFICATION
               PYTHONPATH=path_list_append:${FUSEPRIM_MODEL_LIBRARIES})
endif()

set(FUSEPRIM_FORMAT_LIBRARIES ${PROJECT_SOURCE_DIR}/.deps/formats CACHE PATH
    "A folder with gguf, compressed-tensors, onnxruntime and the packers of GPTQ and AWQ")
fuseprim_add_pytest(formats slow bindings/python/slow)
set_property(TEST formats APPEND PROPERTY ENVIRONMENT_MODIFICATION
             PYTHONPATH=path_list_append:${FUSEPRIM_MODEL_LIBRARIES}:${FUSEPRIM_FORMAT_LIBRARIES})
if(FUSEPRIM_CPU)
  set_property(TEST bench APPEND PROPERTY ENVIRONMENT_MODIFICATION
               PYTHONPATH=path_list_append:${FUSEPRIM_MODEL_LIBRARIES}:${FUSEPRIM_FORMAT_LIBRARIES})
endif()

# A new build folder knows no times. The longest start first, so that no core idles at the end.
set_tests_properties(wheel processes pytorch pytorch_models pytorch_opinfo pytorch_pretrained PROPERTIES COST 100)

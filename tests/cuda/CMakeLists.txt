# The same tests are linked twice: with the kernel bodies built for the host, and with the real library.
add_custom_target(cuda_tests)

add_library(cuda_runtime_node OBJECT runtime_node.cc)
target_link_libraries(cuda_runtime_node PUBLIC ortops_harness ortops_onnxruntime)
add_library(cuda_cases OBJECT cases.cc operators_test.cc)
target_link_libraries(cuda_cases PUBLIC ortops_check ortops_onnxruntime)

function(ortops_cuda_programs device)
  add_executable(cuda_${device}_test ${ARGN})
  target_link_libraries(cuda_${device}_test PRIVATE cuda_cases cuda_runtime_node cuda_${device})
  add_test(NAME cuda_${device}_test COMMAND cuda_${device}_test)
  set_tests_properties(cuda_${device}_test PROPERTIES LABELS cuda SKIP_RETURN_CODE 77)
  add_library(cuda_${device}_benchmark MODULE EXCLUDE_FROM_ALL benchmark_api.cc)
  target_link_libraries(cuda_${device}_benchmark PRIVATE cuda_runtime_node cuda_${device})
  add_dependencies(cuda_tests cuda_${device}_test cuda_${device}_benchmark)
endfunction()

set(body_sources ${cuda_sources})
list(FILTER body_sources EXCLUDE REGEX "/runtime\\.cu$")
set_source_files_properties(${body_sources} PROPERTIES LANGUAGE CXX)
add_library(cuda_emulated STATIC emulator.cc ${body_sources} ${ort_sources})
target_compile_definitions(cuda_emulated PRIVATE ORTOPS_VERSION="${PROJECT_VERSION}" ORTOPS_WITH_CUDA
                           ORTOPS_CUDA_ARCHITECTURES="")
target_link_libraries(cuda_emulated PUBLIC ortops_cpu ortops_onnxruntime)
target_compile_options(cuda_emulated PRIVATE -O1)  # hundreds of kernels, each run briefly
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize" AND NOT CMAKE_CROSSCOMPILING)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  target_compile_options(cuda_emulated PRIVATE ${sanitizers})
  target_link_options(cuda_emulated INTERFACE ${sanitizers})
endif()
ortops_cuda_programs(emulated emulated_test.cc)

if(ortops_with_cuda)
  add_library(cuda_gpu STATIC gpu.cu)
  set_target_properties(cuda_gpu PROPERTIES CUDA_ARCHITECTURES OFF CUDA_STANDARD 17 EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(cuda_gpu PUBLIC ortops ortops_core)
  ortops_cuda_programs(gpu)
endif()

# The same tests are linked twice: with the kernel bodies built for the host, and with those that nvcc built.
add_custom_target(cuda_tests)

add_library(cuda_runtime_node OBJECT runtime_node.cc)
target_link_libraries(cuda_runtime_node PUBLIC ortops_harness ortops_onnxruntime)
add_library(cuda_cases OBJECT cases.cc operators_test.cc)
target_link_libraries(cuda_cases PUBLIC ortops_check ortops_onnxruntime)

add_library(cuda_benchmark_api OBJECT benchmark_api.cc)
target_link_libraries(cuda_benchmark_api PUBLIC cuda_runtime_node)

# The target cuda_<device>_programs is all that tests/cuda/run needs. `kernels` is the target that compiles them.
function(ortops_cuda_programs device kernels extension)
  target_sources(cuda_${device} PRIVATE ${ort_sources})
  target_compile_definitions(cuda_${device} PRIVATE ORTOPS_VERSION="${PROJECT_VERSION}" ORTOPS_WITH_CUDA
                             ORTOPS_CUDA_ARCHITECTURES="")
  target_link_libraries(cuda_${device} PUBLIC ortops_cpu ortops_onnxruntime)

  add_executable(cuda_${device}_test ${ARGN})
  target_link_libraries(cuda_${device}_test PRIVATE cuda_cases cuda_runtime_node cuda_${device})
  add_test(NAME cuda_${device}_test COMMAND cuda_${device}_test)
  set_tests_properties(cuda_${device}_test PROPERTIES LABELS cuda SKIP_RETURN_CODE 77)

  # A variant's own sampler comes before the one in the static library.
  set(benchmarks cuda_${device}_benchmark)
  add_library(${benchmarks} MODULE EXCLUDE_FROM_ALL)
  foreach(variant loads4_blocks4 loads16_blocks2)
    set(source "${CMAKE_CURRENT_BINARY_DIR}/sample_${variant}.${extension}")
    string(REGEX REPLACE "loads([0-9]+)_blocks([0-9]+)" "#define ORTOPS_SAMPLER_LOADS \\1\n#define ORTOPS_SAMPLER_BLOCKS \\2"
           definitions ${variant})
    file(CONFIGURE OUTPUT "${source}" CONTENT "${definitions}\n#include \"cuda_ops/sample.cu\"\n")
    set(module cuda_${device}_benchmark_${variant})
    add_library(${module} MODULE EXCLUDE_FROM_ALL "${source}")
    target_compile_options(${module} PRIVATE "$<TARGET_PROPERTY:${kernels},COMPILE_OPTIONS>")
    list(APPEND benchmarks ${module})
  endforeach()
  foreach(module IN LISTS benchmarks)
    target_link_libraries(${module} PRIVATE cuda_benchmark_api cuda_runtime_node cuda_${device})
    set_target_properties(${module} PROPERTIES CUDA_ARCHITECTURES OFF CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden
                          EXPORT_COMPILE_COMMANDS OFF)
  endforeach()

  add_custom_target(cuda_${device}_programs)
  add_dependencies(cuda_${device}_programs cuda_${device}_test ${benchmarks})
  add_dependencies(cuda_tests cuda_${device}_programs)
endfunction()

set(body_sources ${cuda_sources})
list(FILTER body_sources EXCLUDE REGEX "/runtime\\.cu$")
set_source_files_properties(${body_sources} PROPERTIES LANGUAGE CXX)
add_library(cuda_emulated STATIC emulator.cc ${body_sources})
target_compile_options(cuda_emulated PRIVATE -O1)  # hundreds of kernels, each run briefly
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize" AND NOT CMAKE_CROSSCOMPILING AND NOT WIN32)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  target_compile_options(cuda_emulated PRIVATE ${sanitizers})
  target_link_options(cuda_emulated INTERFACE ${sanitizers})
endif()
ortops_cuda_programs(emulated cuda_emulated cc emulated_test.cc)

if(ortops_with_cuda)
  add_library(cuda_gpu STATIC gpu.cu)
  set_target_properties(cuda_gpu PROPERTIES CUDA_ARCHITECTURES OFF CUDA_STANDARD 17 EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(cuda_gpu PUBLIC ortops_cuda)
  ortops_cuda_programs(gpu ortops_cuda cu)
endif()

find_package(Threads REQUIRED)

# Cases, guarded buffers and the reference. It needs no kernels, so the CUDA tests use it too.
file(GLOB harness_sources CONFIGURE_DEPENDS harness/*.cc reference/*.cc)
add_library(ortops_harness STATIC ${harness_sources})
target_link_libraries(ortops_harness PUBLIC ortops_core Threads::Threads)
target_compile_options(ortops_harness PRIVATE -O1)  # builds quickly, and keeps the reference fast in any build

add_compile_options($<$<CONFIG:Release>:-O1>)  # the tests' time goes to the libraries
add_library(ortops_check STATIC check.cc)
target_link_libraries(ortops_check PUBLIC ortops_harness ortops_cpu)

# Each *_test.cc is a program. It runs the tests named on its command line, or all.
add_custom_target(native_tests)
file(GLOB test_sources CONFIGURE_DEPENDS *_test.cc)
if(WIN32)
  list(FILTER test_sources EXCLUDE REGEX "/memory_test")  # Windows starts no thread on a stack of ours
endif()
foreach(source IN LISTS test_sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ortops_check)
  add_test(NAME ${name} COMMAND ${name})
  add_dependencies(native_tests ${name})
endforeach()

option(ORTOPS_FUZZ "Build the libFuzzer target; needs Clang" OFF)
if(ORTOPS_FUZZ)
  # Only the library guides the search. Tracing the comparisons in pixel loops would slow it for nothing.
  target_compile_options(ortops_core PRIVATE -fsanitize=fuzzer-no-link)
  target_compile_options(ortops_cpu PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table)
  add_executable(fuzz fuzz.cc)
  target_link_libraries(fuzz PRIVATE ortops_harness ortops_cpu)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()

cmake_minimum_required(VERSION 3.24)
file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(ortops VERSION ${version} LANGUAGES CXX)

option(ORTOPS_TESTS "Build the C++ tests" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/headers.cmake)
ortops_header_library(onnxruntime ORTOPS_ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h)
ortops_header_library(highway ORTOPS_HIGHWAY_INCLUDE_DIR hwy/highway.h)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp_ops/core/*.cc)
add_library(ortops_core STATIC ${core_sources})
target_include_directories(ortops_core PUBLIC "${PROJECT_SOURCE_DIR}")
# Which operations are fused decides nearest ties, so the code says it and the compiler does not.
if(MSVC)
  target_compile_options(ortops_core PUBLIC $<$<COMPILE_LANGUAGE:CXX>:/bigobj /utf-8>
                         $<$<COMPILE_LANG_AND_ID:CXX,Clang>:/clang:-ffp-contract=off>)
  target_compile_definitions(ortops_core PUBLIC NOMINMAX _USE_MATH_DEFINES _CRT_SECURE_NO_WARNINGS)
else()
  target_compile_options(ortops_core PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off -Wall -Wextra -Wno-psabi>)
endif()

file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS cpp_ops/cpu/*.cc)
add_library(ortops_cpu STATIC ${cpu_sources})
target_link_libraries(ortops_cpu PUBLIC ortops_core PRIVATE ortops_highway)
set(ORTOPS_HIGHWAY_TARGETS "HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_NEON_WITHOUT_AES|HWY_EMU128" CACHE STRING
    "Highway targets to compile where the platform has them; fewer build faster")
target_compile_definitions(ortops_cpu PRIVATE "HWY_DISABLED_TARGETS=~(${ORTOPS_HIGHWAY_TARGETS})" HWY_DISABLE_PCLMUL_AES)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # The kernels are vectorised by hand. GCC would join the scatter's scalar updates into overlapping vector ones,
  # which stall on each other.
  target_compile_options(ortops_cpu PRIVATE -fno-tree-slp-vectorize)
endif()

file(GLOB ort_sources CONFIGURE_DEPENDS cpp_ops/ort/*.cc)
add_library(ortops SHARED ${ort_sources})
target_link_libraries(ortops PRIVATE ortops_cpu ortops_onnxruntime)
target_compile_definitions(ortops PRIVATE ORTOPS_BUILDING ORTOPS_VERSION="${PROJECT_VERSION}")
if(WIN32)
  set_target_properties(ortops PROPERTIES PREFIX "")
elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # For nodelete, see cpp_ops/ort/stay_loaded.h.
  target_link_options(ortops PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cpp_ops/ort/exports.map"
                      "LINKER:-z,nodelete")
endif()

# Adds the CUDA kernels to the target `ortops`, if they are wanted and nvcc is there.
include(cuda_ops/cuda.cmake OPTIONAL)

install(TARGETS ortops LIBRARY DESTINATION ortops/_lib RUNTIME DESTINATION ortops/_lib)
install(FILES cpp_ops/ort/ortops.h DESTINATION ortops/_lib)

if(ORTOPS_TESTS)
  enable_testing()
  add_subdirectory(tests/native)
endif()

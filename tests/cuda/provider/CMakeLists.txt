# A project of its own, which ./run builds: libortops.so with the CUDA kernels compiled for the host, and a double of
# the CUDA libraries. It takes the CPU kernels ready-made from RELEASE_BUILD.
cmake_minimum_required(VERSION 3.24)
cmake_path(SET root NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../..")
file(STRINGS "${root}/pyproject.toml" version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(ortops_cuda_provider LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
add_compile_options(-O1 -ffp-contract=off -Wall -Wextra -Wno-psabi)
include_directories("${root}")
include_directories(SYSTEM "${SITE_PACKAGES}/nvidia/cu13/include")

include("${root}/cmake/headers.cmake")
ortops_header_library(onnxruntime ORTOPS_ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h)

# One library stands in for all that the provider links. A function that double.cu lacks succeeds and does nothing.
set(provider "${SITE_PACKAGES}/onnxruntime/capi/libonnxruntime_providers_cuda.so")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${provider}")
execute_process(COMMAND "${CMAKE_NM}" --dynamic --undefined-only "${provider}" OUTPUT_VARIABLE imports
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " U _*cu[A-Za-z0-9_]+" functions "${imports}")
list(TRANSFORM functions REPLACE " U (.+)" "extern \"C\" [[gnu::weak]] long \\1() { return 0\\\\; }\n")
string(JOIN "" stubs ${functions})
file(CONFIGURE OUTPUT stubs.cc CONTENT "${stubs}")

set(libraries libcuda.so.1 libcudart.so.13 libcublas.so.13 libcublasLt.so.13 libcurand.so.10)
list(JOIN libraries " {};\n" versions)
file(CONFIGURE OUTPUT versions.map CONTENT "${versions} {};\n")
file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}/doubles")
foreach(library IN LISTS libraries)
  file(CREATE_LINK ../libcuda_double.so "${CMAKE_BINARY_DIR}/doubles/${library}" SYMBOLIC)
endforeach()
add_library(cuda_double SHARED double.cu "${CMAKE_BINARY_DIR}/stubs.cc")
target_link_options(cuda_double PRIVATE "LINKER:--version-script=${CMAKE_BINARY_DIR}/versions.map,-z,nodelete")

file(GLOB sources CONFIGURE_DEPENDS "${root}/cpp_ops/ort/*.cc" "${root}/cuda_ops/*.cc" "${root}/cuda_ops/*.cu")
set_source_files_properties(double.cu ${sources} PROPERTIES LANGUAGE CXX)
set_property(SOURCE "${root}cuda_ops/roi_align.cu" PROPERTY COMPILE_DEFINITIONS RoiAlign=RightRoiAlign)
add_library(ortops SHARED ${sources} wrong_kernel.cc)
set_target_properties(ortops PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_compile_definitions(ortops PRIVATE ORTOPS_BUILDING ORTOPS_VERSION="${version}" ORTOPS_WITH_CUDA
                           ORTOPS_CUDA_ARCHITECTURES="")
target_link_libraries(ortops PRIVATE "${RELEASE_BUILD}/libortops_cpu.a" "${RELEASE_BUILD}/libortops_core.a"
                      ortops_onnxruntime cuda_double)
target_link_options(ortops PRIVATE "LINKER:--version-script=${root}/cpp_ops/ort/exports.map,-z,nodelete")

cmake_minimum_required(VERSION 3.24)
project(ortops_host LANGUAGES CXX)

find_package(Threads REQUIRED)
find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED)
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(host server.cc register_operators.cc)
target_compile_features(host PRIVATE cxx_std_17)
target_include_directories(host SYSTEM PRIVATE "${ONNXRUNTIME_INCLUDE_DIR}" "${HTTPLIB_INCLUDE_DIR}")
target_link_libraries(host PRIVATE "${ONNXRUNTIME_LIBRARY}" nlohmann_json::nlohmann_json Threads::Threads
                                   ${CMAKE_DL_LIBS})
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # conda-forge's ONNX Runtime can need a newer libstdc++ than the compiler's. At run time it finds the one beside it.
  target_link_options(host PRIVATE LINKER:--allow-shlib-undefined)
endif()

# Adds the CUDA kernels to the target `ortops`, if they are wanted and nvcc is there.

# An option that is not set falls back to the environment variable of its name, which passes through pip. That value
# is not cached, so that a build folder follows a change of it.
function(ortops_cuda_option name default help)
  set(${name} "" CACHE STRING "${help}")
  if(NOT "$ENV{${name}}" STREQUAL "")
    set(default "$ENV{${name}}")
  endif()
  if("${${name}}" STREQUAL "")
    set(${name} "${default}" PARENT_SCOPE)
  endif()
endfunction()
ortops_cuda_option(ORTOPS_CUDA AUTO "Build the CUDA kernels: AUTO (if nvcc is found), ON or OFF")
ortops_cuda_option(ORTOPS_CUDA_ARCHITECTURES "" "Compute capabilities such as 80,90; by default 75,80,90,120")

# Sets `result` to the architectures to build, oldest first.
function(ortops_cuda_architectures result)
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-code OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[0-9]+" known "${listing}")
  list(FILTER known INCLUDE REGEX "^([7-9].|...)$")  # __grid_constant__ needs 70
  string(REGEX MATCHALL "[^,; ]+" asked "${ORTOPS_CUDA_ARCHITECTURES}")
  foreach(architecture IN LISTS asked)
    if(NOT architecture IN_LIST known)
      list(JOIN known ", " choices)
      message(FATAL_ERROR "ORTOPS_CUDA_ARCHITECTURES names '${architecture}', but with this nvcc it must be among ${choices}.")
    endif()
  endforeach()
  if(NOT asked)
    set(asked 75 80 90 120)
  endif()
  list(JOIN asked "|" pattern)
  list(FILTER known INCLUDE REGEX "^(${pattern})$")
  list(SORT known COMPARE NATURAL)
  set(${result} ${known} PARENT_SCOPE)
endfunction()

string(TOUPPER "${ORTOPS_CUDA}" cuda_choice)
if(NOT cuda_choice MATCHES "^(AUTO|ON|OFF)$")
  message(FATAL_ERROR "ORTOPS_CUDA is '${ORTOPS_CUDA}', but must be AUTO, ON or OFF.")
endif()

set(ortops_with_cuda OFF)
if(NOT cuda_choice STREQUAL "OFF")
  find_program(ORTOPS_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(ORTOPS_NVCC AND "$ENV{CUDACXX}" STREQUAL "")
    set(ENV{CUDACXX} "${ORTOPS_NVCC}")
  endif()
  include(CheckLanguage)
  if(NOT CMAKE_CUDA_COMPILER AND NOT "$ENV{CUDACXX}" STREQUAL "")
    unset(CMAKE_CUDA_COMPILER CACHE)  # look again after an earlier failure
    check_language(CUDA)
  endif()
  set(cuda_problem "no nvcc was found (name one in the environment variable CUDACXX)")
  if(CMAKE_CUDA_COMPILER)
    enable_language(CUDA)
    set(cuda_problem "nvcc ${CMAKE_CUDA_COMPILER_VERSION} is older than 11.8")
    if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 11.8)
      set(ortops_with_cuda ON)
    endif()
  elseif(NOT "$ENV{CUDACXX}" STREQUAL "")
    set(cuda_problem "$ENV{CUDACXX} cannot compile a test program")
  endif()
  if(NOT ortops_with_cuda AND cuda_choice STREQUAL "ON")
    message(FATAL_ERROR "ORTOPS_CUDA is ON, but ${cuda_problem}.")
  elseif(NOT ortops_with_cuda)
    message(STATUS "Building without CUDA: ${cuda_problem}")
  endif()
endif()

file(GLOB cuda_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cu" "${CMAKE_CURRENT_LIST_DIR}/*.cc")

if(ortops_with_cuda)
  ortops_cuda_architectures(architectures)
  list(JOIN architectures ", " architecture_text)
  message(STATUS "Building CUDA kernels for ${architecture_text}")
  # The kernels need nothing newer than the oldest architecture. Its PTX is made once and assembled for each of
  # them, which halves the build, and is embedded for the driver to compile on any other GPU.
  list(GET architectures 0 oldest)
  list(JOIN architectures ",sm_" machine_code)
  add_library(ortops_cuda STATIC ${cuda_sources})
  set_target_properties(ortops_cuda PROPERTIES CUDA_ARCHITECTURES OFF CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
  target_compile_options(ortops_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--gpu-architecture=compute_${oldest}>"
                         "$<$<COMPILE_LANGUAGE:CUDA>:--gpu-code=sm_${machine_code},compute_${oldest}>"
                         # Which operations are fused decides nearest ties, so the code says it and the compiler does not.
                         $<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>
                         $<$<COMPILE_LANGUAGE:CUDA>:-Xfatbin=-compress-all>
                         $<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills,--warn-on-local-memory-usage>)
  target_link_libraries(ortops_cuda PUBLIC ortops_core)
  # clang-tidy cannot read nvcc's commands. It checks these files as tests/cuda builds them for the host.
  set_target_properties(ortops_cuda PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

  # With the runtime linked statically, the library loads where there is no driver.
  set_target_properties(ortops PROPERTIES CUDA_RUNTIME_LIBRARY Static)
  target_link_libraries(ortops PRIVATE ortops_cuda)
  target_compile_definitions(ortops PRIVATE ORTOPS_WITH_CUDA ORTOPS_CUDA_ARCHITECTURES="${architecture_text}")
endif()

if(ORTOPS_TESTS)
  enable_testing()
  add_subdirectory(tests/cuda)
endif()

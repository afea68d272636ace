# A toolchain file that cross-compiles from Linux with Zig's clang, which brings each system's headers and libc++.
# ZIG_TARGET is a target such as x86_64-windows-gnu. The first Python on the PATH must have `ziglang`.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG_TARGET)
string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR "${ZIG_TARGET}")
if(ZIG_TARGET MATCHES "windows")
  set(CMAKE_SYSTEM_NAME Windows)
elseif(ZIG_TARGET MATCHES "macos")
  set(CMAKE_SYSTEM_NAME Darwin)
else()
  set(CMAKE_SYSTEM_NAME Linux)
endif()

execute_process(COMMAND python -c "import ziglang; print(*ziglang.__path__, end='/zig')" OUTPUT_VARIABLE zig
                COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${zig}" version OUTPUT_VARIABLE zig_version OUTPUT_STRIP_TRAILING_WHITESPACE)

# CMake and ccache want each tool as one program. ccache tells compilers apart by this file, so it names the version.
function(zig_tool variable name arguments)
  set(path "${CMAKE_BINARY_DIR}/zig/${name}")
  file(CONFIGURE OUTPUT "${path}" CONTENT "#!/bin/sh\n# Zig ${zig_version}\nexec '${zig}' ${arguments} \"$@\"\n" @ONLY)
  file(CHMOD "${path}" PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  set(${variable} "${path}" CACHE FILEPATH "")
endfunction()
# Zig takes minutes to build its runtime libraries, at the first link and again for other options. So every link gets
# the same ones, even that by which CMake identifies the compiler.
zig_tool(CMAKE_CXX_COMPILER clang++ "c++ -target ${ZIG_TARGET} -O2 -s -fPIC")
zig_tool(CMAKE_AR ar ar)
zig_tool(CMAKE_RANLIB ranlib ranlib)

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

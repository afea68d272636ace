find_package(Threads REQUIRED)

# Cases, guarded buffers and the reference. It needs no kernels, so the CUDA tests use it too.
file(GLOB harness_sources CONFIGURE_DEPENDS harness/*.cc reference/*.cc)
add_library(ortops_harness STATIC ${harness_sources})
target_link_libraries(ortops_harness PUBLIC ortops_core Threads::Threads)

find_package(PkgConfig REQUIRED)
pkg_check_modules(verbs REQUIRED IMPORTED_TARGET libibverbs)
linegate_module(rdma STANDARD 20 USES linegate::protocol PRIVATE PkgConfig::verbs)

# tests/switch runs this in a guest that has an RDMA device.
add_executable(rdma_trial trial/main.cpp)
set_target_properties(rdma_trial PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(rdma_trial PRIVATE linegate::rdma)

set(peers $ENV{LINEGATE_PEERS})
if(NOT LINEGATE_GUARD OR NOT EXISTS ${peers}/include/kdl OR NOT EXISTS ${peers}/include/pinocchio)
  return()
endif()

# The peers get the best code for this processor; the guard is built as it ships.
add_library(bench_guard_peers SHARED peers.cpp)
target_compile_features(bench_guard_peers PRIVATE cxx_std_20)
target_compile_options(bench_guard_peers PRIVATE -O3 -march=native -ffp-contract=fast -w)
target_compile_definitions(bench_guard_peers PRIVATE
  BOOST_MPL_LIMIT_LIST_SIZE=30 BOOST_MPL_LIMIT_VECTOR_SIZE=30 EIGEN_MAX_ALIGN_BYTES=16 EIGEN_MAX_STATIC_ALIGN_BYTES=16)
target_include_directories(bench_guard_peers PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(bench_guard_peers SYSTEM PRIVATE ${peers}/include ${peers}/include/eigen3)
target_link_libraries(bench_guard_peers PRIVATE ${peers}/lib/liborocos-kdl.so)

add_executable(bench_guard steps.cpp)
target_link_libraries(bench_guard PRIVATE bench_guard_peers linegate::guard_core linegate_guard)
if(TARGET guard_extension)
  add_dependencies(bench_guard guard_extension)
endif()

set(peers $ENV{LINEGATE_PEERS})
if(NOT LINEGATE_GUARD OR NOT EXISTS ${peers}/include/kdl OR NOT EXISTS ${peers}/include/pinocchio)
  return()
endif()

# The peers get the best code for this processor; the guard is built as it ships.
function(add_peer name source library)
  add_library(${name} SHARED ${source})
  target_compile_features(${name} PRIVATE cxx_std_20)
  target_compile_options(${name} PRIVATE -O3 -march=native -ffp-contract=fast -w)
  target_compile_definitions(${name} PRIVATE
    BOOST_MPL_LIMIT_LIST_SIZE=30 BOOST_MPL_LIMIT_VECTOR_SIZE=30 EIGEN_MAX_ALIGN_BYTES=16 EIGEN_MAX_STATIC_ALIGN_BYTES=16)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(${name} SYSTEM PRIVATE ${peers}/include ${peers}/include/eigen3)
  target_link_libraries(${name} PRIVATE ${peers}/lib/${library})
endfunction()
add_peer(bench_guard_peers peers.cpp liborocos-kdl.so)
add_peer(bench_guard_coal coal.cpp libcoal.so)
target_compile_definitions(bench_guard_coal PRIVATE PINOCCHIO_WITH_HPP_FCL COAL_DISABLE_HPP_FCL_WARNINGS)

add_executable(bench_guard_links links.cpp)
target_link_libraries(bench_guard_links PRIVATE bench_guard_coal linegate::guard_core)

add_executable(bench_guard steps.cpp)
target_link_libraries(bench_guard PRIVATE bench_guard_peers linegate::guard_core linegate_guard)
if(TARGET guard_extension)
  add_dependencies(bench_guard guard_extension)
endif()

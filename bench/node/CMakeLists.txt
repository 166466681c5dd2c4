if(LINEGATE_GATE)
  add_executable(bench_node_scrub scrub.cpp)
  target_link_libraries(bench_node_scrub PRIVATE linegate::pool)
endif()

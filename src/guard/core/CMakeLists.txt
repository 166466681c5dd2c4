set(CMAKE_UNITY_BUILD OFF)
linegate_module(guard_core STANDARD 20 USES linegate::guard_robot PRIVATE linegate::files TEST_USES linegate::files)
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT LINEGATE_SANITIZE)
  set_source_files_properties(inverse.cpp distance.cpp nearby.cpp stop_path.cpp sweep.cpp PROPERTIES COMPILE_OPTIONS -O3)
endif()
# Arrays are filled only as far as there are joints, which GCC cannot follow across a call.
target_compile_options(linegate_guard_core PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

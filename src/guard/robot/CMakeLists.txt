find_package(urdfdom REQUIRED)
find_package(console_bridge REQUIRED)
linegate_module(guard_robot STANDARD 20 PRIVATE linegate::files urdfdom::urdfdom_model console_bridge::console_bridge)
# This changes no result: it unrolls and vectorises loops.
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT LINEGATE_SANITIZE)
  set_source_files_properties(kinematics.cpp dynamics.cpp PROPERTIES COMPILE_OPTIONS -O3)
endif()

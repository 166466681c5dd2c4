find_package(urdfdom REQUIRED)
find_package(console_bridge REQUIRED)
linegate_module(guard_robot STANDARD 20 PRIVATE linegate::files urdfdom::urdfdom_model console_bridge::console_bridge)
# Neither flag changes a result: they unroll and vectorise loops, and leave errno alone.
target_compile_options(linegate_guard_robot INTERFACE -fno-math-errno PRIVATE -fno-math-errno)
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT LINEGATE_SANITIZE)
  set_source_files_properties(kinematics.cpp dynamics.cpp PROPERTIES COMPILE_OPTIONS -O3)
endif()

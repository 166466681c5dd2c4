# The C ABI: static for the Python extension and the tests, and as the shared library liblinegate_guard.so.
linegate_module(guard_c STANDARD 20 PRIVATE linegate::guard_core)
target_include_directories(linegate_guard_c PUBLIC include)

add_library(linegate_guard SHARED $<TARGET_OBJECTS:linegate_guard_c>)
set_target_properties(linegate_guard PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 LINKER_LANGUAGE CXX)
target_include_directories(linegate_guard PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(linegate_guard PRIVATE linegate::guard_core)

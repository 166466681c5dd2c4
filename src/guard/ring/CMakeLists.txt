linegate_module(guard_ring STANDARD 20)
target_include_directories(linegate_guard_ring PUBLIC include)

# What a policy or a driver links: liblinegate_ring.so.
add_library(linegate_ring SHARED $<TARGET_OBJECTS:linegate_guard_ring>)
set_target_properties(linegate_ring PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 LINKER_LANGUAGE CXX)
target_include_directories(linegate_ring PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(linegate_ring PRIVATE linegate::base)
linegate_apart(client.cpp)

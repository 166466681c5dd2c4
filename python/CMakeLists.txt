# Leaves an importable package in the build's python folder, and installs the extensions for a wheel.
set(CMAKE_UNITY_BUILD OFF)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} linegate/*.py linegate/*.pyi linegate/py.typed)
foreach(file IN LISTS files)
  configure_file(${file} ${file} COPYONLY)
endforeach()

add_custom_target(python_extensions)
if(LINEGATE_GUARD)
  nanobind_add_module(guard_extension NOMINSIZE NB_SUPPRESS_WARNINGS guard.cpp)
  set_target_properties(guard_extension PROPERTIES
    OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/linegate/guard)
  target_link_libraries(guard_extension PRIVATE linegate::guard_c)
  install(TARGETS guard_extension LIBRARY DESTINATION linegate/guard COMPONENT python EXCLUDE_FROM_ALL)

  # linegate.ring loads this with ctypes.
  add_library(ring MODULE $<TARGET_OBJECTS:linegate_guard_ring>)
  set_target_properties(ring PROPERTIES
    LINKER_LANGUAGE CXX LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/linegate)
  target_link_libraries(ring PRIVATE linegate::base)
  install(TARGETS ring LIBRARY DESTINATION linegate COMPONENT python EXCLUDE_FROM_ALL)
  add_dependencies(python_extensions guard_extension ring)
endif()
if(TARGET linegate_client)
  nanobind_add_module(client_extension NOMINSIZE NB_SUPPRESS_WARNINGS client.cpp)
  set_target_properties(client_extension PROPERTIES
    OUTPUT_NAME _client LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/linegate)
  target_link_libraries(client_extension PRIVATE linegate::client)
  install(TARGETS client_extension LIBRARY DESTINATION linegate COMPONENT python EXCLUDE_FROM_ALL)
  add_dependencies(python_extensions client_extension)
endif()

find_package(CLI11 REQUIRED)
find_package(assimp REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(linegate-guard ${sources})
set_source_files_properties(main.cpp PROPERTIES
  COMPILE_DEFINITIONS LINEGATE_VERSION="${PROJECT_VERSION}"
  COMPILE_OPTIONS -O0  # Argument parsing is slow to optimise and gains nothing from it.
)
target_link_libraries(linegate-guard PRIVATE CLI11::CLI11 assimp::assimp linegate::guard_loop linegate::guard_setup)

find_package(CLI11 REQUIRED)
# Debian's CMake files for assimp hold absolute paths, which a cross-build cannot use.
find_library(ASSIMP_LIBRARY assimp REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(linegate-guard ${sources})
set_source_files_properties(main.cpp PROPERTIES
  COMPILE_DEFINITIONS LINEGATE_VERSION="${PROJECT_VERSION}"
  COMPILE_OPTIONS -O0  # Argument parsing is slow to optimise and gains nothing from it.
)
target_link_libraries(linegate-guard PRIVATE CLI11::CLI11 ${ASSIMP_LIBRARY} linegate::guard_loop linegate::guard_setup)

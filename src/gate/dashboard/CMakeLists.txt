find_package(nlohmann_json REQUIRED)
linegate_module(dashboard STANDARD 23 USES linegate::request PRIVATE linegate::admin nlohmann_json::nlohmann_json)

# The page's files become one small source file, so an edit to them recompiles nothing else.
file(GLOB assets CONFIGURE_DEPENDS page/*)
add_custom_command(OUTPUT assets.cpp DEPENDS embed.cmake ${assets} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/page -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)
target_sources(linegate_dashboard PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/assets.cpp)

set_source_files_properties(metrics.cpp overview.cpp PROPERTIES COMPILE_DEFINITIONS LINEGATE_VERSION="${PROJECT_VERSION}"
                            SKIP_PRECOMPILE_HEADERS ON)
# JSON trees are slow to optimise, and off the request path.
set_source_files_properties(explain.cpp PROPERTIES COMPILE_OPTIONS -Og SKIP_PRECOMPILE_HEADERS ON)
linegate_apart(${CMAKE_CURRENT_BINARY_DIR}/assets.cpp)

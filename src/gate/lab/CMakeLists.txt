find_package(nlohmann_json REQUIRED)
linegate_module(lab STANDARD 23 USES linegate::switch
  PRIVATE linegate::admin linegate::client linegate::http nlohmann_json::nlohmann_json)

include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
set(program ${PROJECT_SOURCE_DIR}/src/gate/switch/p4/linegate.p4)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${program})
linegate_embed(linegate_lab ${program})

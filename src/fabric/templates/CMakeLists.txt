find_package(nlohmann_json REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
linegate_module(templates STANDARD 20
  USES linegate::dialect
  PRIVATE linegate::seal nlohmann_json::nlohmann_json ${UTF8PROC_LIBRARY})

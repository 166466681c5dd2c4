find_package(nlohmann_json REQUIRED)
find_package(onnxruntime REQUIRED)
# Packages differ in where they put the headers.
find_path(onnxruntime_headers onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
linegate_module(onnx STANDARD 20 USES linegate::classify
  PRIVATE linegate::files linegate::hub nlohmann_json::nlohmann_json onnxruntime::onnxruntime)
target_include_directories(linegate_onnx SYSTEM PRIVATE ${onnxruntime_headers})

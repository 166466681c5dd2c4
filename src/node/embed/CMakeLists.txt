find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(spdlog REQUIRED)
linegate_module(embed STANDARD 23 USES linegate::node_config linegate::pool linegate::classify linegate::gpu
  PRIVATE linegate::onnx nlohmann_json::nlohmann_json OpenSSL::Crypto spdlog::spdlog)

find_package(OpenSSL REQUIRED)
linegate_module(flow STANDARD 20 USES linegate::relay linegate::watchdog PRIVATE OpenSSL::Crypto)

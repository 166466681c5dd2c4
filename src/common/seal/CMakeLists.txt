find_package(OpenSSL REQUIRED)
linegate_module(seal STANDARD 20 PRIVATE OpenSSL::Crypto)
linegate_apart(seal.cpp mac.cpp)

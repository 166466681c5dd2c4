find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libuv REQUIRED IMPORTED_TARGET libuv)
linegate_module(loop STANDARD 20 PRIVATE PkgConfig::libuv OpenSSL::SSL)

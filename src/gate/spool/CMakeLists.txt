find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(spool_io REQUIRED IMPORTED_TARGET liburing libuv)
linegate_module(spool STANDARD 23 USES linegate::http linegate::files PRIVATE OpenSSL::Crypto PkgConfig::spool_io)

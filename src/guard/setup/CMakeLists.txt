find_package(PkgConfig REQUIRED)
pkg_check_modules(tinyxml2 REQUIRED IMPORTED_TARGET tinyxml2)
linegate_module(guard_setup STANDARD 20 PRIVATE linegate::files linegate::guard_core PkgConfig::tinyxml2)

find_package(Eigen3 REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
linegate_module(classify STANDARD 20
  PRIVATE linegate::files Eigen3::Eigen hwy::hwy nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::utf8proc
          Threads::Threads
  TEST_USES linegate::files hwy::hwy)
linegate_apart(kernels.cpp distil.cpp report.cpp)

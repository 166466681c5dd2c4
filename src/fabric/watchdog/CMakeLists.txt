find_package(PkgConfig REQUIRED)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
linegate_module(watchdog STANDARD 20
  USES linegate::classify linegate::dialect linegate::protocol
  PRIVATE PkgConfig::utf8proc
  TEST_USES linegate::onnx)

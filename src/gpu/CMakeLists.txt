linegate_module(gpu STANDARD 20 PRIVATE ${CMAKE_DL_LIBS})

if(LINEGATE_TESTS)
  find_path(nvml_headers nvml.h PATH_SUFFIXES targets/x86_64-linux/include targets/sbsa-linux/include REQUIRED)
  add_library(nvml_stand_in MODULE stand_in/nvml.cpp)
  target_include_directories(nvml_stand_in SYSTEM PRIVATE ${nvml_headers})
  target_compile_features(nvml_stand_in PRIVATE cxx_std_20)
  set_target_properties(nvml_stand_in PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1 CXX_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/driver)
  add_dependencies(gpu_test nvml_stand_in)
  target_compile_definitions(gpu_test PRIVATE NVML_STAND_IN="$<TARGET_FILE:nvml_stand_in>")
endif()

# Compiler settings, and the functions that every folder's CMakeLists.txt is written in.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# No accidental fused multiply-add: the guard and the classifier give the same bits on every machine.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
if(LINEGATE_SANITIZE)
  add_compile_options(-fsanitize=${LINEGATE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${LINEGATE_SANITIZE})
endif()

if(LINEGATE_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  add_custom_target(unit_tests)
endif()

# Adds each matching folder that has a CMakeLists.txt, once.
function(linegate_add_folders)
  list(TRANSFORM ARGN APPEND /CMakeLists.txt)
  file(GLOB lists CONFIGURE_DEPENDS ${ARGN})
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    get_directory_property(added SUBDIRECTORIES)
    if(NOT folder IN_LIST added)
      add_subdirectory(${folder})
    endif()
  endforeach()
endfunction()

# Makes this folder the static library linegate::NAME. Its *_test.cpp files become the program NAME_test.
#   STANDARD: 20 for what robots and wheels build, else 23.
#   USES, PRIVATE, TEST_USES: what its headers, its sources and its tests need.
function(linegate_module name)
  cmake_parse_arguments(arg "" STANDARD "USES;PRIVATE;TEST_USES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
  list(FILTER sources EXCLUDE REGEX "_test\\.cpp$")

  add_library(linegate_${name} STATIC ${sources})
  add_library(linegate::${name} ALIAS linegate_${name})
  target_compile_features(linegate_${name} PUBLIC cxx_std_${arg_STANDARD})
  target_include_directories(linegate_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(linegate_${name} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATE})
  if(NOT name STREQUAL "base")
    target_link_libraries(linegate_${name} PUBLIC linegate::base)
  endif()

  if(LINEGATE_TESTS AND tests)
    add_executable(${name}_test ${tests})
    set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    target_link_libraries(${name}_test PRIVATE linegate::${name} ${arg_TEST_USES} GTest::gtest_main)
    add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    add_dependencies(unit_tests ${name}_test)
  endif()
endfunction()

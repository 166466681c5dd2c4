include_guard()

# Writes FILE.inc, a list of the file's bytes, for `target`'s sources to include. It happens while configuring, since
# clang-tidy needs the list and builds nothing.
function(linegate_embed target file)
  cmake_path(GET file FILENAME name)
  file(READ ${file} digits HEX)
  string(REGEX REPLACE ".." "0x\\0," list "${digits}")
  file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${name}.inc CONTENT "${list}\n")
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

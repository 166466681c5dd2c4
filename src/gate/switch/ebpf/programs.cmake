# Makes the target linegate::libbpf if the system has clang and libbpf 1, and gives the way to build a program.

include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
set(system_libraries /usr/lib/${CMAKE_SYSTEM_PROCESSOR}-linux-gnu /usr/lib64 /usr/lib)
find_program(LINEGATE_CLANG NAMES clang-22 clang)
find_path(LINEGATE_BPF_HEADERS libbpf_version.h PATHS /usr/include/bpf)
find_file(LINEGATE_BPF_LIBRARY libbpf.so.1 PATHS ${system_libraries})
if(NOT LINEGATE_CLANG OR NOT LINEGATE_BPF_HEADERS OR NOT LINEGATE_BPF_LIBRARY)
  return()
endif()

# Through links, so that the rest of the system's headers and libraries stay out of the environment's way.
set(links ${PROJECT_BINARY_DIR}/libbpf)
file(MAKE_DIRECTORY ${links})
file(CREATE_LINK ${LINEGATE_BPF_HEADERS} ${links}/bpf SYMBOLIC)
file(CREATE_LINK ${LINEGATE_BPF_LIBRARY} ${links}/libbpf.so.1 SYMBOLIC)
add_library(linegate::libbpf INTERFACE IMPORTED GLOBAL)
target_include_directories(linegate::libbpf INTERFACE ${links})
target_link_libraries(linegate::libbpf INTERFACE ${links}/libbpf.so.1)

# Compiles NAME.bpf.c, and embeds it in `target` as NAME.bpf.o.inc.
function(linegate_ebpf_program target source)
  cmake_path(GET source STEM LAST_ONLY name)
  cmake_path(ABSOLUTE_PATH source)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  set(layout ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/maps.h)
  list(TRANSFORM CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES PREPEND -idirafter OUTPUT_VARIABLE kernel_headers)
  execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND ${LINEGATE_CLANG} -target bpf -mcpu=v3 -O2 -g -Wall
    -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -fdebug-compilation-dir=. -isystem ${PROJECT_BINARY_DIR}/libbpf
    ${kernel_headers} -c ${source} -o ${object})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source} ${layout})
  linegate_embed(${target} ${object})
  target_link_libraries(${target} PRIVATE linegate::libbpf)
endfunction()

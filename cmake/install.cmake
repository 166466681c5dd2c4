# What `cmake --install` lays out. The components are guard and client, which are C libraries, and programs.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/linegate)
set(staging ${PROJECT_BINARY_DIR}/install)
configure_package_config_file(cmake/linegate-config.cmake.in ${staging}/linegate-config.cmake
  INSTALL_DESTINATION ${package_folder} NO_SET_AND_CHECK_MACRO)
# Within one soname the C ABIs only grow.
write_basic_package_version_file(${staging}/linegate-config-version.cmake COMPATIBILITY SameMajorVersion)

# A toolchain that brings its own C++ runtime, as conda's does, makes libraries that the system's is too old for.
# A process can load only one, so whatever links them is given that one.
find_file(LINEGATE_CXX_RUNTIME libstdc++.so.6 PATHS ${CMAKE_BUILD_RPATH} NO_DEFAULT_PATH)
set(runtime_folder linegate/c++)
if(LINEGATE_CXX_RUNTIME)
  file(REAL_PATH ${LINEGATE_CXX_RUNTIME} runtime)
  set(runtime_flags " \${libdir}/${runtime_folder}/libstdc++.so.6 -Wl,-rpath,\${libdir}/${runtime_folder}")
endif()
file(RELATIVE_PATH up_to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)

function(linegate_install target component)
  # Otherwise CMake leaves room in the search path as an empty entry, which means the working folder.
  set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${CMAKE_BUILD_RPATH})
  install(TARGETS ${target} ${ARGN} COMPONENT ${component})
  install(FILES LICENSE TYPE DOC COMPONENT ${component})
endfunction()

# Installs a library as linegate::NAME for CMake and as linegate-NAME for pkg-config.
function(linegate_install_library target name component headers description)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  target_include_directories(${target} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  linegate_install(${target} ${component} EXPORT ${target})
  install(EXPORT ${target} NAMESPACE linegate:: FILE ${name}.cmake DESTINATION ${package_folder} COMPONENT ${component})
  install(DIRECTORY ${headers}/ TYPE INCLUDE COMPONENT ${component} FILES_MATCHING PATTERN *.h)
  install(FILES ${staging}/linegate-config.cmake ${staging}/linegate-config-version.cmake
    DESTINATION ${package_folder} COMPONENT ${component})
  configure_file(cmake/linegate.pc.in ${staging}/linegate-${name}.pc @ONLY)
  install(FILES ${staging}/linegate-${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT ${component})
  if(LINEGATE_CXX_RUNTIME)
    set(folder ${CMAKE_INSTALL_LIBDIR}/${runtime_folder})
    install(FILES ${runtime} RENAME libstdc++.so.6 DESTINATION ${folder} COMPONENT ${component})
    set_property(TARGET ${target} APPEND PROPERTY
      INTERFACE_LINK_LIBRARIES $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${folder}/libstdc++.so.6>)
  endif()
endfunction()

function(linegate_install_completion program shell folder name)
  set(script ${staging}/${program}.${shell})
  install(CODE "execute_process(COMMAND [[$<TARGET_FILE:${program}>]] completions ${shell}
    OUTPUT_FILE [[${script}]] COMMAND_ERROR_IS_FATAL ANY)" COMPONENT programs)
  install(FILES ${script} RENAME ${name} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder} COMPONENT programs)
endfunction()

if(LINEGATE_GUARD)
  linegate_install_library(linegate_guard guard guard src/guard/c/include "Makes a policy's commands safe to send")
  linegate_install_library(linegate_ring ring guard src/guard/ring/include "Talks to a running linegate-guard")
endif()
if(TARGET linegate_client_shared)
  linegate_install_library(linegate_client_shared client client src/client/abi "Stamps and sends requests to a gate")
endif()
if(LINEGATE_GATE)
  install(FILES src/gate/switch/p4/linegate.p4 DESTINATION ${CMAKE_INSTALL_DATADIR}/linegate COMPONENT programs)
endif()
foreach(program linegate linegate-guard)
  if(NOT TARGET ${program})
    continue()
  endif()
  linegate_install(${program} programs)
  if(NOT CMAKE_CROSSCOMPILING)
    linegate_install_completion(${program} bash bash-completion/completions ${program})
    linegate_install_completion(${program} fish fish/vendor_completions.d ${program}.fish)
    linegate_install_completion(${program} zsh zsh/site-functions _${program})
  endif()
endforeach()

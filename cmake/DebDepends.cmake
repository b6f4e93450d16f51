# CPack runs this on the staged files, to add the packages of the shared libraries that they need.
# Its own way, CPACK_DEBIAN_PACKAGE_SHLIBDEPS, would count the CUDA modules too, and so demand cuBLAS
# of machines without a GPU.

if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()
find_program(shlibdeps dpkg-shlibdeps)
if(NOT shlibdeps)
  message(FATAL_ERROR "Making a .deb takes dpkg-shlibdeps: install dpkg-dev.")
endif()

set(staged ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX})
# Under /usr, Debian's zsh looks in a folder of its own.
if(EXISTS ${staged}/share/zsh/site-functions)
  file(RENAME ${staged}/share/zsh/site-functions ${staged}/share/zsh/vendor-completions)
endif()

file(GLOB programs ${staged}/bin/*)
file(GLOB_RECURSE library ${staged}/libpeertrain.so.${CPACK_PACKAGE_VERSION})
# dpkg-shlibdeps runs only in what looks like a source package.
set(scratch ${CPACK_TOPLEVEL_DIRECTORY}/shlibdeps)
file(WRITE ${scratch}/debian/control "")
execute_process(COMMAND ${shlibdeps} -O ${programs} ${library} WORKING_DIRECTORY ${scratch}
                RESULT_VARIABLE failed OUTPUT_VARIABLE output ERROR_VARIABLE errors)
if(failed OR NOT output MATCHES "shlibs:Depends=([^\n]+)")
  message(FATAL_ERROR "A .deb must be built against the system's own packages, but:\n${errors}")
endif()
string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", ${CMAKE_MATCH_1}")

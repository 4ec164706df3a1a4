# The targets `deb`, `rpm` and `tarball`, and `packages` for all three. Only a portable build has them.

set(programs kheatd kheat kheat-helper kheat-post)
# The maps say which archives went into each program, and so whose notices a package needs.
foreach(program ${programs})
  target_link_options(${program} PRIVATE -Wl,-Map=${CMAKE_CURRENT_BINARY_DIR}/${program}.map)
endforeach()

file(GLOB_RECURSE packaged CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/*
  ${PROJECT_SOURCE_DIR}/systemd/* ${PROJECT_SOURCE_DIR}/docs/*)
# Each runs `cmake --install`, which writes to the build folder.
set_property(GLOBAL APPEND PROPERTY JOB_POOLS packaging=1)
add_custom_target(packages)

# kheat_pack(FORMAT FILE [ALL])
function(kheat_pack format file)
  add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/${file}
    COMMAND ${CMAKE_COMMAND} -E env VERSION=${PROJECT_VERSION} PROCESSOR=${CMAKE_SYSTEM_PROCESSOR}
            DEBIAN_ARCH=${KHEAT_DEBIAN_ARCH} SYSROOT=${CMAKE_SYSROOT}
            ${CMAKE_CURRENT_SOURCE_DIR}/assemble ${format} ${PROJECT_BINARY_DIR} ${PROJECT_BINARY_DIR}/${file}
    DEPENDS ${programs} ${packaged} ${PROJECT_SOURCE_DIR}/README.md
    JOB_POOL packaging
    VERBATIM)
  add_custom_target(${format} ${ARGN} DEPENDS ${PROJECT_BINARY_DIR}/${file})
  add_dependencies(packages ${format})
  set(files ${files} ${PROJECT_BINARY_DIR}/${file} PARENT_SCOPE)
endfunction()

# The tests of CI install the Debian package in a guest.
if(BUILD_TESTING AND NOT CMAKE_CROSSCOMPILING)
  set(for_tests ALL)
endif()
kheat_pack(deb kheat_${PROJECT_VERSION}_${KHEAT_DEBIAN_ARCH}.deb ${for_tests})
kheat_pack(rpm kheat-${PROJECT_VERSION}-1.${CMAKE_SYSTEM_PROCESSOR}.rpm)
kheat_pack(tarball kheat-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}.tar.gz)

# ./dev package prints this.
list(JOIN files "\n" listing)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/packages.txt "${listing}\n")

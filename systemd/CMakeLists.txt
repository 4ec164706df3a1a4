# Everything that is installed beside the programs, and the Debian package of it all.

set(packaging ${PROJECT_SOURCE_DIR}/packaging)

install(FILES kheat.conf DESTINATION lib/sysusers.d)
install(FILES ${packaging}/man/kheatd.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(FILES ${packaging}/man/kheatd.toml.5 DESTINATION ${CMAKE_INSTALL_MANDIR}/man5)
install(FILES ${packaging}/prometheus/kheat.rules.yml DESTINATION ${CMAKE_INSTALL_DATADIR}/kheat)
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC OPTIONAL)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)
install(CODE "
  set(source_dir [[${CMAKE_CURRENT_SOURCE_DIR}]])
  set(binary_dir [[${CMAKE_CURRENT_BINARY_DIR}]])
  set(kheat [[$<TARGET_FILE:kheat>]])
  set(bin_subdir [[${CMAKE_INSTALL_BINDIR}]])
  set(data_subdir [[${CMAKE_INSTALL_DATADIR}]])")
install(SCRIPT install.cmake)

set(deb ${PROJECT_BINARY_DIR}/kheat_${PROJECT_VERSION}_${KHEAT_DEBIAN_ARCH}.deb)
file(GLOB_RECURSE packaged CONFIGURE_DEPENDS
  ${CMAKE_CURRENT_SOURCE_DIR}/* ${packaging}/* ${PROJECT_SOURCE_DIR}/docs/*)
add_custom_command(OUTPUT ${deb}
  COMMAND ${packaging}/assemble ${PROJECT_BINARY_DIR} ${PROJECT_VERSION} ${KHEAT_DEBIAN_ARCH} ${deb}
  DEPENDS kheatd kheat kheat-helper kheat-post ${packaged}
  VERBATIM)

# The tests install the package in a guest. Making it runs the client, which a cross build cannot.
find_program(KHEAT_DPKG_SHLIBDEPS dpkg-shlibdeps)
if(BUILD_TESTING AND KHEAT_DPKG_SHLIBDEPS AND NOT KHEAT_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_custom_target(deb ALL DEPENDS ${deb})
else()
  add_custom_target(deb DEPENDS ${deb})
endif()

# Everything that is installed beside the programs.

set(packaging ${PROJECT_SOURCE_DIR}/packaging)

install(FILES kheat.conf DESTINATION lib/sysusers.d)
install(FILES ${packaging}/man/kheatd.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(FILES ${packaging}/man/kheatd.toml.5 DESTINATION ${CMAKE_INSTALL_MANDIR}/man5)
install(FILES ${packaging}/prometheus/kheat.rules.yml DESTINATION ${CMAKE_INSTALL_DATADIR}/kheat)
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC OPTIONAL)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)
# A cross build runs the client in an emulator.
set(run_kheat ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:kheat>)
install(CODE "
  set(source_dir [[${CMAKE_CURRENT_SOURCE_DIR}]])
  set(binary_dir [[${CMAKE_CURRENT_BINARY_DIR}]])
  set(kheat [[${run_kheat}]])
  set(bin_subdir [[${CMAKE_INSTALL_BINDIR}]])
  set(data_subdir [[${CMAKE_INSTALL_DATADIR}]])")
install(SCRIPT install.cmake)

kheat_layer(helper_files USES kheat_helper_protocol kheat_sandbox
  PRIVATE kheat_helper_parse ${CMAKE_DL_LIBS})

add_executable(kheat-helper main.cpp)
target_link_libraries(kheat-helper PRIVATE kheat_helper_files)
install(TARGETS kheat-helper DESTINATION ${KHEAT_LIBEXEC})

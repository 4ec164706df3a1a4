find_package(CURL REQUIRED)
pkg_check_modules(libsystemd REQUIRED IMPORTED_TARGET libsystemd)

kheat_layer(alerts USES kheat_query kheat_proto kheat_base
  PRIVATE kheat_process nlohmann_json::nlohmann_json PkgConfig::libsystemd)
target_compile_definitions(kheat_alerts PRIVATE
  KHEAT_LIBEXEC="${CMAKE_INSTALL_LIBEXECDIR}/kheat")

# A program of its own, so that libcurl and TLS stay out of the privileged daemon and its memory.
add_executable(kheat-post sinks/post/main.cpp)
target_link_libraries(kheat-post PRIVATE kheat_common CURL::libcurl)
add_dependencies(kheat_alerts kheat-post)
install(TARGETS kheat-post DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/kheat)

kheat_layer(alerts USES kheat_query kheat_proto kheat_base
  PRIVATE kheat_process nlohmann_json::nlohmann_json PkgConfig::libsystemd)

# A program of its own, so that libcurl and TLS stay out of the privileged daemon and its memory.
add_executable(kheat-post sinks/post/main.cpp)
target_link_libraries(kheat-post PRIVATE kheat_common CURL::libcurl)
install(TARGETS kheat-post DESTINATION ${KHEAT_LIBEXEC})

kheat_layer(alerts USES kheat_query kheat_proto kheat_base
  PRIVATE kheat_process nlohmann_json::nlohmann_json PkgConfig::libsystemd)

# A program of its own, so that libcurl and TLS stay out of the privileged daemon and its memory.
add_executable(kheat-post sinks/post/main.cpp)
target_link_libraries(kheat-post PRIVATE kheat_common lib::curl)
# A portable build links a libcurl that is not to be loaded.
set_target_properties(kheat-post PROPERTIES SKIP_BUILD_RPATH ${KHEAT_PORTABLE})
install(TARGETS kheat-post DESTINATION ${KHEAT_LIBEXEC})

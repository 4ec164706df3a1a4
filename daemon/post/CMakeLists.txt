kheat_layer(post USES kheat_base PRIVATE kheat_process)

# A program of its own, so that libcurl and TLS stay out of the privileged daemon and its memory.
add_executable(kheat-post program/main.cpp)
target_link_libraries(kheat-post PRIVATE kheat_common lib::curl)
# A portable build links a libcurl that is not to be loaded.
set_target_properties(kheat-post PROPERTIES SKIP_BUILD_RPATH ${KHEAT_PORTABLE})
install(TARGETS kheat-post DESTINATION ${KHEAT_LIBEXEC})

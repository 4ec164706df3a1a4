# The script beside this file builds the fuzzers, with clang. Here they are only compiled, so that
# they keep up with the code that they test.
add_library(fuzzers OBJECT main.cpp block.cpp client.cpp daemon.cpp helper.cpp perf_data.cpp socket.cpp)
target_link_libraries(fuzzers PRIVATE
  kheat_client kheat_config kheat_helper_parse kheat_perf_data kheat_server Boost::headers)
target_compile_options(fuzzers PRIVATE -O0)
# Each defines entries().
set_target_properties(fuzzers PROPERTIES UNITY_BUILD OFF)

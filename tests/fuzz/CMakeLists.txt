# The script beside this file builds the fuzzers, with clang. Here they are only compiled, so that
# they keep up with the code that they test.
add_library(fuzz_block OBJECT block.cpp)
target_link_libraries(fuzz_block PRIVATE kheat_store)
add_library(fuzz_socket OBJECT socket.cpp)
target_link_libraries(fuzz_socket PRIVATE kheat_server)
add_library(fuzz_perf_data OBJECT perf_data.cpp)
target_link_libraries(fuzz_perf_data PRIVATE kheat_perf_data)

# The script beside this file builds the fuzzers, with clang. Here they are only compiled, so that
# they keep up with the code that they test. Each defines entries(), so each is a target of its own.
foreach(program main block client daemon helper perf_data socket)
  add_library(fuzzer_${program} OBJECT ${program}.cpp)
  target_link_libraries(fuzzer_${program} PRIVATE
    kheat_client kheat_config kheat_helper_parse kheat_perf_data kheat_server Boost::headers)
  target_compile_options(fuzzer_${program} PRIVATE -O0)
endforeach()

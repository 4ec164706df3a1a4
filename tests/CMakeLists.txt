option(KHEAT_BENCHMARKS "Build the benchmarks too" OFF)

add_subdirectory(unit)
add_subdirectory(fuzz)
add_subdirectory(history)
add_subdirectory(workloads)
if(KHEAT_BENCHMARKS)
  add_subdirectory(bench)
endif()

# NAME.cpp becomes build/bench/NAME (target bench_NAME), which a bench_*.py runs. It may use any of
# kheat's libraries, and gets Google Benchmark's main unless it has one of its own.

find_package(benchmark REQUIRED)

set(libraries kheat_helper_files)
file(GLOB layers ${PROJECT_SOURCE_DIR}/daemon/* ${PROJECT_SOURCE_DIR}/client)
foreach(layer ${layers})
  cmake_path(GET layer FILENAME name)
  if(TARGET kheat_${name})
    list(APPEND libraries kheat_${name})
  endif()
endforeach()

# A benchmark that names user code looks for the helper beside itself.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
file(CREATE_LINK ../bin/kheat-helper ${PROJECT_BINARY_DIR}/bench/kheat-helper SYMBOLIC)

add_custom_target(benchmarks)
add_dependencies(benchmarks kheat-helper)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(bench_${name} ${source})
  set_target_properties(bench_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
  target_link_libraries(bench_${name} PRIVATE ${libraries} benchmark::benchmark_main)
  add_dependencies(benchmarks bench_${name})
endforeach()

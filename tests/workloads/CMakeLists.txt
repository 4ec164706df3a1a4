# NAME.c becomes build/workloads/NAME (target workload_NAME), and NAME.bpf.c NAME.bpf.o beside it.

set(folder ${PROJECT_BINARY_DIR}/workloads)
file(MAKE_DIRECTORY ${folder})
add_custom_target(workloads ALL)

file(GLOB sources CONFIGURE_DEPENDS *.c arch/${KHEAT_ARCH}/*.c)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  if(source MATCHES "\\.bpf\\.c$")
    kheat_bpf_object(${source} ${folder}/${name}.bpf.o)
    add_custom_target(workload_${name}_bpf DEPENDS ${folder}/${name}.bpf.o)
    add_dependencies(workloads workload_${name}_bpf)
    continue()
  endif()
  add_executable(workload_${name} ${source})
  set_target_properties(workload_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${folder} UNITY_BUILD OFF)
  # Unoptimised, every function keeps its name and a frame of its own.
  target_compile_options(workload_${name} PRIVATE -O0 -g -fno-omit-frame-pointer)
  target_compile_definitions(workload_${name} PRIVATE _GNU_SOURCE)
  target_link_options(workload_${name} PRIVATE -Wl,--as-needed)
  target_link_libraries(workload_${name} PRIVATE PkgConfig::libbpf Threads::Threads m)
  add_dependencies(workloads workload_${name})
endforeach()

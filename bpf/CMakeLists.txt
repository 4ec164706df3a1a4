# FOLDER/NAME.bpf.c becomes "bpf/NAME.skel.h", which declares the skeleton `struct NAME_bpf`.

file(GLOB_RECURSE programs CONFIGURE_DEPENDS *.bpf.c)
set(skeletons)
foreach(program ${programs})
  get_filename_component(name ${program} NAME_WE)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name})
  kheat_bpf_object(${program} ${stem}.bpf.o)
  add_custom_command(OUTPUT ${stem}.skel.h
    COMMAND ${KHEAT_BPFTOOL} gen skeleton ${stem}.bpf.o name ${name}_bpf > ${stem}.skel.h
    DEPENDS ${stem}.bpf.o
    VERBATIM)
  list(APPEND skeletons ${stem}.skel.h)
endforeach()
add_custom_target(kheat_skeletons DEPENDS ${skeletons})

# The headers that programs share with the daemon: plain structs and constants.
kheat_declare_layer(kheat_bpf_types)
add_library(kheat_bpf_types INTERFACE)

# The skeletons, and libbpf.
add_library(kheat_bpf INTERFACE)
add_dependencies(kheat_bpf kheat_skeletons)
target_include_directories(kheat_bpf SYSTEM INTERFACE ${PROJECT_BINARY_DIR})
target_link_libraries(kheat_bpf INTERFACE lib::bpf)

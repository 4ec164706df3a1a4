# Compiles BPF programs and generates their skeletons. Needs neither root nor any kernel's BTF.

set(KHEAT_BPF_FLAGS -target bpf -mcpu=v3 -O2 -g -Wall ${KHEAT_BPF_ARCH_FLAGS}
  -I${PROJECT_SOURCE_DIR} -idirafter ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
  ${libbpf_CFLAGS} -fdebug-prefix-map=${PROJECT_SOURCE_DIR}=. -fdebug-compilation-dir=.)
if(CMAKE_SYSROOT)
  list(APPEND KHEAT_BPF_FLAGS --sysroot=${CMAKE_SYSROOT})
endif()
if(KHEAT_WERROR)
  list(APPEND KHEAT_BPF_FLAGS -Werror)
endif()

# kheat_bpf_object(SOURCE OBJECT)
function(kheat_bpf_object source object)
  add_custom_command(OUTPUT ${object}
    COMMAND ${KHEAT_CLANG} ${KHEAT_BPF_FLAGS} -MD -MF ${object}.d -MT ${object}
            -c ${source} -o ${object}.debug
    # Linking drops the DWARF and keeps the BTF.
    COMMAND ${KHEAT_BPFTOOL} gen object ${object} ${object}.debug
    DEPENDS ${source}
    DEPFILE ${object}.d
    # clang finds the text for BTF line info by the mapped, relative path.
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    VERBATIM)
endfunction()

pkg_check_modules(elfutils REQUIRED IMPORTED_TARGET libelf libdw>=0.188)
pkg_check_modules(lzma REQUIRED IMPORTED_TARGET liblzma)
find_library(KHEAT_IBERTY iberty REQUIRED)

# Only its headers: the library is loaded when it is needed.
find_path(KHEAT_CAPSTONE capstone/capstone.h REQUIRED)
add_library(capstone INTERFACE)
target_include_directories(capstone SYSTEM INTERFACE ${KHEAT_CAPSTONE})

kheat_layer(helper_parse USES kheat_helper_protocol
  PRIVATE kheat_sandbox kheat_arch kheat_isa kheat_bpf_types PkgConfig::elfutils PkgConfig::lzma
          PkgConfig::zstd ZLIB::ZLIB ${KHEAT_IBERTY} capstone ${CMAKE_DL_LIBS})

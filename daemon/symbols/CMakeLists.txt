pkg_check_modules(elfutils REQUIRED IMPORTED_TARGET libelf libdw>=0.188)
pkg_check_modules(lzma REQUIRED IMPORTED_TARGET liblzma)
# Only its headers: the child loads the library when it is needed.
find_path(KHEAT_CAPSTONE capstone/capstone.h REQUIRED)
find_library(KHEAT_IBERTY iberty REQUIRED)
kheat_layer(symbols USES kheat_kernel kheat_process
  PRIVATE kheat_sandbox Boost::headers PkgConfig::elfutils PkgConfig::lzma PkgConfig::zstd ZLIB::ZLIB
          ${KHEAT_IBERTY} ${CMAKE_DL_LIBS})
target_include_directories(kheat_symbols SYSTEM PRIVATE ${KHEAT_CAPSTONE})

pkg_check_modules(elfutils REQUIRED IMPORTED_TARGET libelf libdw)
pkg_check_modules(lzma REQUIRED IMPORTED_TARGET liblzma)
find_library(KHEAT_IBERTY iberty REQUIRED)
kheat_layer(symbols USES kheat_kernel
  PRIVATE Boost::headers PkgConfig::elfutils PkgConfig::lzma ${KHEAT_IBERTY})

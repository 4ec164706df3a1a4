# A library of its own, so that only a program that parses needs libseccomp.
pkg_check_modules(libseccomp REQUIRED IMPORTED_TARGET libseccomp)
kheat_layer(sandbox USES kheat_process PRIVATE PkgConfig::libseccomp)

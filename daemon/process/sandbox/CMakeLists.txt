# A library of its own, so that only a program that parses needs libseccomp.
kheat_layer(sandbox USES kheat_process PRIVATE PkgConfig::libseccomp)

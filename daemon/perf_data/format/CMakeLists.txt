kheat_layer(perf_format USES kheat_base Boost::headers PRIVATE PkgConfig::zstd)

target_link_libraries(perf_data_test PRIVATE PkgConfig::zstd)

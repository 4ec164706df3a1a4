add_subdirectory(format)
kheat_layer(perf_data USES kheat_perf_format kheat_collect kheat_store)

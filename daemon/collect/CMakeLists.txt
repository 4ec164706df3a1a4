kheat_layer(collect USES kheat_symbols PRIVATE kheat_arch Boost::headers)

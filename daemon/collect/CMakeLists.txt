kheat_layer(collect USES kheat_symbols PRIVATE Boost::headers)

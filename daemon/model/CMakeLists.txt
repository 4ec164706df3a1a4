kheat_layer(model USES kheat_common PRIVATE Boost::headers)

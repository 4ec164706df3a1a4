kheat_layer(model USES kheat_common PRIVATE kheat_base Boost::headers)

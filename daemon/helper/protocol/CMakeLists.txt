kheat_layer(helper_protocol USES kheat_base kheat_model Boost::headers)

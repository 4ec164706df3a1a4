kheat_layer(server USES kheat_base kheat_model kheat_proto kheat_http PRIVATE Boost::headers)

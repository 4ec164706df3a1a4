kheat_layer(server USES kheat_base kheat_model kheat_proto PRIVATE Boost::headers Boost::url)

kheat_layer(http USES kheat_common PRIVATE Boost::headers Boost::url)

kheat_layer(fold USES kheat_model Boost::headers PRIVATE kheat_base)

kheat_layer(query USES kheat_model kheat_proto PRIVATE kheat_base)

kheat_layer(query USES kheat_store kheat_proto)

kheat_layer(push USES kheat_store kheat_export kheat_post)

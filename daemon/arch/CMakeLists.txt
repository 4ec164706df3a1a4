kheat_layer(arch USES kheat_model)

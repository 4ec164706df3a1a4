kheat_layer(isa USES kheat_model)

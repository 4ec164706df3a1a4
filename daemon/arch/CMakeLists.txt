kheat_layer(arch USES kheat_model PRIVATE kheat_bpf_types)

kheat_layer(isa USES kheat_model PRIVATE kheat_bpf_types)

kheat_layer(arch USES kheat_model kheat_isa PRIVATE kheat_bpf_types)

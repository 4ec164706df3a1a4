kheat_layer(kernel USES kheat_base kheat_model kheat_arch kheat_bpf_types PRIVATE kheat_bpf)

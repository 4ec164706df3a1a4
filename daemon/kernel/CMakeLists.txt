kheat_layer(kernel USES kheat_base kheat_model PRIVATE kheat_bpf)

kheat_layer(helper_protocol USES kheat_base kheat_model kheat_bpf_types Boost::headers)

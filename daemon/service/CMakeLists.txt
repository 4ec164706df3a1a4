kheat_layer(service USES kheat_config kheat_export PRIVATE kheat_arch)

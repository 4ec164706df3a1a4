# It fills in the options of these layers.
kheat_layer(config USES kheat_collect kheat_store kheat_post kheat_push kheat_alerts kheat_server
  PRIVATE lib::toml)

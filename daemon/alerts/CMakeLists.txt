kheat_layer(alerts USES kheat_query kheat_proto kheat_post kheat_base
  PRIVATE kheat_process nlohmann_json::nlohmann_json PkgConfig::libsystemd)

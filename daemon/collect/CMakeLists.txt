kheat_layer(collect USES kheat_symbols PRIVATE Boost::headers nlohmann_json::nlohmann_json)

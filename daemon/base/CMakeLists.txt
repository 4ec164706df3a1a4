kheat_layer(base USES kheat_common Threads::Threads PRIVATE lib::spdlog)

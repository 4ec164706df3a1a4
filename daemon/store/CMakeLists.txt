kheat_layer(store USES kheat_base kheat_model kheat_fold
  PRIVATE Boost::headers PkgConfig::zstd SQLite::SQLite3 ZLIB::ZLIB)

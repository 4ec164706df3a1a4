kheat_layer(helper_parse USES kheat_helper_protocol
  PRIVATE kheat_sandbox kheat_arch kheat_isa kheat_bpf_types PkgConfig::elfutils PkgConfig::lzma
          PkgConfig::zstd ZLIB::ZLIB lib::iberty capstone ${CMAKE_DL_LIBS})

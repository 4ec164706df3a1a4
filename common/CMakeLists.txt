kheat_layer(common USES lib::fmt PRIVATE Boost::headers)
set_source_files_properties(version.cpp PROPERTIES
  COMPILE_DEFINITIONS KHEAT_VERSION="${PROJECT_VERSION}")

kheat_layer(model USES kheat_base PRIVATE kheat_proto Boost::headers)
# Alone in its unit, so that a program that stores no code links no protobuf.
set_source_files_properties(kept_code_blob.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

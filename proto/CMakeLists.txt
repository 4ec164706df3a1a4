# kheat/v1/NAME.proto becomes "kheat/v1/NAME.pb.h".

kheat_layer(proto USES kheat_common lib::protobuf PRIVATE nlohmann_json::nlohmann_json)

file(GLOB schemas CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} kheat/v1/*.proto)
foreach(schema ${schemas})
  string(REGEX REPLACE "\\.proto$" "" stem ${CMAKE_CURRENT_BINARY_DIR}/${schema})
  add_custom_command(OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out ${CMAKE_CURRENT_BINARY_DIR}
            ${CMAKE_CURRENT_SOURCE_DIR}/${schema}
    DEPENDS ${schema}
    VERBATIM)
  # Generated files repeat file-local names, so each is a unit of its own.
  set_source_files_properties(${stem}.pb.cc PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "-w;$<$<NOT:$<CONFIG:Debug>>:-O1>")
  target_sources(kheat_proto PRIVATE ${stem}.pb.cc)
endforeach()
target_include_directories(kheat_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})

find_package(tomlplusplus REQUIRED)
pkg_check_modules(libsystemd REQUIRED IMPORTED_TARGET libsystemd)

kheat_layer(app
  USES kheat_collect kheat_store kheat_query kheat_alerts kheat_server
  PRIVATE spdlog::spdlog tomlplusplus::tomlplusplus PkgConfig::libsystemd Boost::headers)

# Each serve_NAME.cpp defines serve_NAME(Core&), and serve_features() calls them all.
file(GLOB features CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} serve_*.cpp)
list(TRANSFORM features REPLACE "(.*)\\.cpp$" "void \\1(Core&)" OUTPUT_VARIABLE declarations)
list(TRANSFORM features REPLACE "(.*)\\.cpp$" "  \\1(core)" OUTPUT_VARIABLE calls)
list(JOIN declarations ";\n" declarations)
list(JOIN calls ";\n" calls)
configure_file(features.cpp.in features.cpp @ONLY)
target_sources(kheat_app PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/features.cpp)

add_executable(kheatd main.cpp)
target_link_libraries(kheatd PRIVATE kheat_app CLI11::CLI11)
install(TARGETS kheatd)

find_package(tomlplusplus REQUIRED)
pkg_check_modules(libsystemd REQUIRED IMPORTED_TARGET libsystemd)

kheat_layer(app
  USES kheat_collect kheat_store kheat_export kheat_alerts kheat_server
  PRIVATE spdlog::spdlog tomlplusplus::tomlplusplus PkgConfig::libsystemd)

add_executable(kheatd main.cpp)
target_link_libraries(kheatd PRIVATE kheat_app CLI11::CLI11)
install(TARGETS kheatd)

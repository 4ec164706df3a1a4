kheat_layer(app USES kheat_service PRIVATE kheat_perf_data lib::spdlog PkgConfig::libsystemd)

add_executable(kheatd main.cpp)
target_link_libraries(kheatd PRIVATE kheat_app CLI11::CLI11)
add_dependencies(kheatd kheat-helper kheat-post)
install(TARGETS kheatd)

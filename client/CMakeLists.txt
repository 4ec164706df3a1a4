pkg_check_modules(ncursesw REQUIRED IMPORTED_TARGET ncursesw)

kheat_layer(client USES kheat_proto PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::ncursesw)

# Commands and screens register themselves and nothing refers to them, so every object is linked.
add_executable(kheat main.cpp)
target_link_libraries(kheat PRIVATE -Wl,--whole-archive kheat_client -Wl,--no-whole-archive)
install(TARGETS kheat)

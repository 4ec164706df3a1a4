kheat_layer(client USES kheat_proto PRIVATE CLI11::CLI11 lib::ncurses)

add_executable(kheat main.cpp)
target_link_libraries(kheat PRIVATE kheat_client)
install(TARGETS kheat)

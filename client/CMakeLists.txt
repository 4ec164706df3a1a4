kheat_layer(client USES kheat_proto kheat_http
  PRIVATE Boost::headers CLI11::CLI11 lib::ncurses nlohmann_json::nlohmann_json Threads::Threads)

add_executable(kheat main.cpp)
target_link_libraries(kheat PRIVATE kheat_client)
install(TARGETS kheat)

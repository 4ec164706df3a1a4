find_package(SQLite3 REQUIRED)
target_link_libraries(store_test PRIVATE Boost::headers SQLite::SQLite3)

# Views and exports are tested over the same archives, some of them recordings.
target_link_libraries(query_test PRIVATE kheat_export kheat_store)

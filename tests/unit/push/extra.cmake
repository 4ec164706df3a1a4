# Pushes are tested over the real store.
target_sources(push_test PRIVATE store/store_testing.cpp)

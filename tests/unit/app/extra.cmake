# Nothing here calls into the library, so the linker would not take its operator new from there.
target_sources(app_test PRIVATE ${PROJECT_SOURCE_DIR}/daemon/app/metered_new.cpp)

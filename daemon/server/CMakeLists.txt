# Static, because Boost's soname changes with each release and the package would depend on it.
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS url)

kheat_layer(server USES kheat_base kheat_model kheat_proto PRIVATE Boost::headers Boost::url)

# Each folder links only folders that come before it.
foreach(layer base process model kernel symbols collect store query export alerts server config service app)
  add_subdirectory(${layer})
endforeach()

kheat_never_link(kheat_export "a view is a function of an archive, on any machine"
  kheat_kernel kheat_store)

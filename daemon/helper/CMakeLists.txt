# One library for each privilege.
add_subdirectory(protocol) # what crosses between them
add_subdirectory(client)   # in kheatd
add_subdirectory(parse)    # in the sandbox, with no privilege
add_subdirectory(files)    # in kheat-helper, with kheatd's privilege

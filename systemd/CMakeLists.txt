# Installs the unit, the group and the default configuration.

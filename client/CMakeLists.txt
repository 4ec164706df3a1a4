# The kheat command.

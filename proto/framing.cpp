// Length-prefixed messages on a stream.

"""Debian packages of any suite and architecture, kept in a cache and never installed on the host."""

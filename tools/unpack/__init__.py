"""Debian packages of any suite and architecture, unpacked into a cache and never installed."""

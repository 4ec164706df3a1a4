# shellcheck shell=bash
# What the project's scripts share.

# shellcheck disable=SC2034 # for those that source this
host=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/') # as Debian names it

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    command -v sudo >/dev/null ||
      fail "error: this needs root, and sudo is not installed" "fix:   run $0 as root"
    sudo "$@"
  fi
}

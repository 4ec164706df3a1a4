# Packs a finished tree. rpmbuild finds the libraries that the programs need by itself.

# The bundled Capstone is for kheat-helper alone.
%global __provides_exclude_from ^/usr/libexec/kheat/
# The programs are stripped and the manual is compressed already.
%global __os_install_post %{nil}
%global _build_id_links none
# SHA-256, which a host in FIPS mode requires.
%global _binary_filedigest_algorithm 8
%global _binary_payload w6.gzdio
%global _buildhost localhost

Name: kheat
Version: %{kheat_version}
Release: %{kheat_release}
Summary: Always-on profiler for the kernel, its modules and every process
License: None stated; see /usr/share/doc/kheat/copyright
Requires: systemd
Requires(post): systemd
Recommends: ca-certificates
Recommends: ncurses-base

%description
kheatd samples every CPU all the time, keeps a week of history, and alerts
when a kernel module or BPF program starts to take too much CPU. kheat asks
it what the machine is busy with, since when, and who is to blame.

%install
cp -a '%{tree}/.' '%{buildroot}'
cd '%{buildroot}/usr/share/zsh'
[ ! -d vendor-completions ] || mv vendor-completions site-functions

%files
%dir /etc/kheat
%config(noreplace) /etc/kheat/kheatd.toml
/usr/bin/kheat
/usr/bin/kheatd
/usr/lib/systemd/system/kheatd.service
/usr/lib/sysusers.d/kheat.conf
/usr/libexec/kheat
/usr/share/bash-completion/completions/kheat
/usr/share/fish/vendor_completions.d/kheat.fish
/usr/share/zsh/site-functions/_kheat
/usr/share/kheat
/usr/share/man/man*/*
%dir /usr/share/doc/kheat
/usr/share/doc/kheat/README.md
/usr/share/doc/kheat/changelog.gz
/usr/share/doc/kheat/docs
# Installed even with --excludedocs.
%license /usr/share/doc/kheat/copyright
%license /usr/share/doc/kheat/third-party

# In each script, $1 is the number of versions that will be installed afterwards.
%post
systemd-sysusers kheat.conf
# An operator who has disabled or stopped the service keeps it so through upgrades.
[ "$1" -gt 1 ] || systemctl --quiet --no-reload enable kheatd.service || true
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
  if [ "$1" -eq 1 ]; then
    systemctl start kheatd.service || true
  elif systemctl --quiet is-failed kheatd.service; then
    # This release may mend what made the last one reach its limit of starts.
    systemctl reset-failed kheatd.service || true
    systemctl start kheatd.service || true
  else
    systemctl try-restart kheatd.service || true
  fi
fi

%preun
if [ "$1" -eq 0 ]; then
  systemctl --quiet --no-reload disable kheatd.service || true
  [ ! -d /run/systemd/system ] || systemctl stop kheatd.service || true
fi

# History stays, and so does the group, since files elsewhere may carry its number.
%postun
if [ "$1" -eq 0 ] && [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
fi

#pragma once

#include <string>
#include <vector>

#include "common/error.h"
#include "daemon/model/archive.h"

namespace kheat {

// The archives of several hosts. It says what they have in common, and hosts() leads to the rest.
class HostSet : public Archive {
 public:
  // In order of name. The archives must outlive it.
  explicit HostSet(std::vector<HostArchive> hosts) : hosts_(std::move(hosts)) {}

  std::optional<TimeRange> extent() const override;
  Resolution resolution(TimeRange range) const override;
  void scan(TimeRange range, const Needs& needs, const Visit& visit) const override;
  std::vector<Event> events(TimeRange range) const override;
  std::optional<std::string> blob(BlobId id) const override;
  // "host" lists the names, and any other entry its different values.
  std::map<std::string, std::string> origin() const override;
  std::vector<HostArchive> hosts() const override { return hosts_; }

 private:
  std::vector<HostArchive> hosts_;
};

// "db1, db2 and web1", for a message.
std::string names_of(const std::vector<HostArchive>& hosts);

// Says that `what` needs one of these hosts, and how to choose it.
Error needs_one_host(const std::vector<HostArchive>& hosts,
                     const std::string& what = "this works on one host at a time");

}  // namespace kheat

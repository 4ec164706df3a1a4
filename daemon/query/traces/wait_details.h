#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "daemon/model/table.h"
#include "daemon/query/engine/call_tree.h"
#include "kheat/v1/trace.pb.h"

namespace kheat {

// Lists where the waits of each row of a view were, and which other threads had a part in them.
class WaitDetails {
 public:
  // Of one row.
  struct Sums {
    std::map<std::pair<std::string, std::uint32_t>, std::uint64_t> others;  // by name and pid
    std::map<NodeId, std::pair<std::uint64_t, Nanos>> stacks;
  };

  // Throws UsageError for too many stacks a row.
  explicit WaitDetails(std::uint32_t stacks);

  // The keys given below belong to this catalog, which must stay alive.
  void enter(const Catalog& catalog);
  void add(const TableKey& key, const Amounts& amounts, Sums& sums);

  void list_frames(StackId stack, google::protobuf::RepeatedPtrField<std::string>& frames);
  // The wakers or holders of most waits.
  static void list_others(const Sums& sums, google::protobuf::RepeatedPtrField<v1::Waker>& others);
  void list_stacks(const Sums& sums,
                   google::protobuf::RepeatedPtrField<v1::WaitStack>& stacks) const;

 private:
  void add_frames(NodeId node, google::protobuf::RepeatedPtrField<std::string>& frames) const;

  std::uint32_t stacks_;
  const Catalog* catalog_ = nullptr;
  NameTable names_;
  CallTree tree_;
};

}  // namespace kheat

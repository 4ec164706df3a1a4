#include "daemon/store/history/rescue.h"

#include <algorithm>

#include "daemon/store/format/window_codec.h"

namespace kheat {
namespace {

// Some bytes of a row, and then the chain of overflow pages that starts at `next`.
class RowBytes {
 public:
  RowBytes(const DatabasePages& pages, std::string_view start, std::uint32_t next)
      : pages_(pages), bytes_(start), next_(next) {}

  // Throws DamagedBlock unless a sound block comes next.
  std::string take_block() {
    read_up_to(kBlockHeaderSize);
    const std::size_t size = read_header(bytes_).block_size();
    read_up_to(size);
    std::string block = bytes_.substr(0, size);
    bytes_.erase(0, size);
    verify_block(block);
    return block;
  }

 private:
  void read_up_to(std::size_t size) {
    while (bytes_.size() < size && pages_.in_use(next_)) {
      const std::string page = pages_.read(next_);
      next_ = page_number_at(page, 0);
      bytes_.append(page, 4);
    }
  }

  const DatabasePages& pages_;
  std::string bytes_;
  std::uint32_t next_;
};

// A summary has the same kind and key as its block, but outlines in place of stacks, so it must not
// be recovered as that block. Only a summary's rows have no thread.
bool is_summary(const std::string& block) {
  const BlockHeader header = read_header(block);
  if (!holds_windows(header.kind) || header.entries == 0) return false;
  const std::vector<Window> windows = decode_windows(open_block(block));
  return std::all_of(windows.begin(), windows.end(), [](const Window& window) {
    return window.tables.empty() && std::all_of(window.rows.begin(), window.rows.end(),
                                                [](const Row& row) { return row.thread == kNone; });
  });
}

// In a row, a summary comes just before its block. Null unless that block is sound.
PackedBlockPtr read_row(RowBytes row) {
  try {
    PackedBlock block{.data = row.take_block()};
    if (read_header(block.data).kind > BlockKind::blob) return nullptr;
    if (is_summary(block.data)) {
      block.summary = std::exchange(block.data, row.take_block());
      if (read_header(block.summary).span != read_header(block.data).span) return nullptr;
    }
    return std::make_shared<const PackedBlock>(std::move(block));
  } catch (const NewerBlock&) {
    // It stays in the file that was set aside.
    return nullptr;
  } catch (const DamagedBlock&) {
    return nullptr;
  }
}

}  // namespace

std::vector<PackedBlockPtr> Rescue::next(std::size_t bytes) {
  std::vector<PackedBlockPtr> blocks;
  const std::uint64_t count = pages_.count();
  for (std::size_t size = 0; size < bytes && step_ < 2 * count; ++step_) {
    const auto number = static_cast<std::uint32_t>(step_ % count + 1);
    if (!pages_.in_use(number)) continue;
    std::string page = pages_.read(number);
    if (is_table_leaf(page) != (step_ < count) || holds_only_keys(page)) continue;
    if (is_table_leaf(page)) blank_unused_parts(page);
    std::size_t counted = blocks.size();
    search(page, blocks);
    while (counted < blocks.size()) size += blocks[counted++]->data.size();
  }
  return blocks;
}

void Rescue::search(std::string_view page, std::vector<PackedBlockPtr>& blocks) {
  for (std::size_t at = page.find(kBlockMagic); at != std::string_view::npos;
       at = page.find(kBlockMagic, at + 1)) {
    if (is_found_already(page.substr(at))) continue;
    PackedBlockPtr block = block_at(page, at);
    if (!block) continue;
    const BlockHeader header = read_header(block->data);
    if (found_.emplace(header.kind, header.key).second) blocks.push_back(std::move(block));
  }
}

bool Rescue::is_found_already(std::string_view start) const {
  try {
    const BlockHeader header = read_header(start);
    return found_.contains({header.kind, header.key});
  } catch (const DamagedBlock&) {
    // The header may go on in another page.
    return false;
  }
}

PackedBlockPtr Rescue::block_at(std::string_view page, std::size_t offset) const {
  // It ends in this page, or this is an overflow page.
  PackedBlockPtr block = read_row({pages_, page.substr(offset), page_number_at(page, 0)});
  for (std::size_t end = offset + kBlockMagic.size(); !block && end + 4 <= page.size(); ++end) {
    const std::uint32_t next = page_number_at(page, end);
    if (pages_.in_use(next)) block = read_row({pages_, page.substr(offset, end - offset), next});
  }
  return block;
}

}  // namespace kheat

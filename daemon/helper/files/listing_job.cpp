#include "daemon/helper/files/listing_job.h"

#include <fmt/format.h>

#include "daemon/helper/files/debug_search.h"
#include "daemon/helper/files/image_files.h"
#include "daemon/helper/parse/sandboxed.h"
#include "daemon/model/catalog.h"

namespace kheat::code {
namespace {

// Only the start of a very long function is kept or read.
void note_if_cut(Listing& listing, std::uint32_t size) {
  constexpr std::uint32_t kLongestInstruction = 15;
  if (listing.instructions.empty()) return;
  const std::uint32_t end = listing.instructions.back().offset + listing.instructions.back().size;
  if (end + kLongestInstruction >= size || end + kLongestInstruction < kLongestKeptFunction) return;
  listing.note = fmt::format("Only its first {} KiB are listed.{}{}", (end + 512) / 1024,
                             listing.note.empty() ? "" : " ", listing.note);
}

void add_dwarf_lines(const ListingJob& job, ImageFiles& files, Listing& listing) {
  listing.lines_from = files.read_debug_data(
      [&](int file) { listing.table = read_source_lines(file, job, listing.instructions); });
  if (!listing.lines_from.empty()) return;
  listing.note = fmt::format("No source lines: {}.", files.problem());
  listing.fix = debug_file_advice(job);
}

Listing list_user_code(const ListingJob& job, ImageFiles& files) {
  if (!files.open_user_files()) {
    return {.note = fmt::format("Its code cannot be read from {}: {}.", job.path, files.problem())};
  }
  Listing listing{.instructions = list_user_function(files.user_file(), files.debug_file(), job)};
  if (job.path != user::kVdsoPath) add_dwarf_lines(job, files, listing);
  return listing;
}

Listing list_kernel_code(const ListingJob& job, ImageFiles& files) {
  const auto kind = static_cast<ImageKind>(job.kind);
  Listing listing = list_kept_code(job);
  if (!listing.note.empty()) return listing;
  if (kind == ImageKind::vmlinux || kind == ImageKind::module) {
    add_dwarf_lines(job, files, listing);
  } else if (kind == ImageKind::bpf && listing.lines_from.empty()) {
    listing.note = "No source lines: it was loaded without BTF line info.";
    listing.fix = "Compile it with -g.";
  }
  return listing;
}

bool is_of_user_code(const ListingJob& job) {
  return static_cast<ImageKind>(job.kind) == ImageKind::user;
}

}  // namespace

Listing make_listing(const ListingJob& job) {
  ImageFiles files(job);
  Listing listing =
      is_of_user_code(job) ? list_user_code(job, files) : list_kernel_code(job, files);
  note_if_cut(listing, job.size);
  return listing;
}

Locations locate_sites(const LocatingJob& job) {
  ImageFiles files(job.image);
  if (is_of_user_code(job.image) && !files.open_user_files()) {
    return {.problem = fmt::format("{} cannot be used, as {}", job.image.path, files.problem())};
  }
  Locations found;
  if (files.read_debug_data([&](int file) { found = read_locations(file, job); }).empty()) {
    found.problem = files.problem();
    if (job.wants_fix) found.fix = debug_file_advice(job.image);
  }
  return found;
}

}  // namespace kheat::code

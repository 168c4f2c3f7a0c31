#include <algorithm>
#include <utility>

#include <kiln/manifest.hpp>

#include "deploy/listing.hpp"
#include "manifest/journals.hpp"
#include "platform/paths.hpp"

namespace kiln {

Manifest::Manifest() : Manifest(deploy::Listing()) {}

Manifest::Manifest(deploy::Listing listing)
    : listing_(std::make_shared<const deploy::Listing>(std::move(listing))) {}

Manifest Manifest::file(const std::filesystem::path& path) {
  deploy::Listing listing;
  for (const manifest::Part& part : read_parts(manifest::real_file(path), manifest::IfAbsent::fail)) {
    listing.add(part.document, {part.file});
  }
  return Manifest(std::move(listing));
}

Manifest Manifest::text(std::string_view json, const std::filesystem::path& path) {
  deploy::Listing listing;
  listing.add(manifest::read_document(json, text_of(path)), {path});
  return Manifest(std::move(listing));
}

Manifest Manifest::embedded(std::span<const EmbeddedFile> folder, std::string_view path) {
  const auto file = std::ranges::find(folder, path, &EmbeddedFile::path);
  if (file == folder.end()) {
    fail(ErrorCode::invalid_manifest, "the embedded folder has no file {}", path);
  }

  deploy::Listing listing;
  listing.add(manifest::read_document(file->text, path), {path_of(path), folder});
  return Manifest(std::move(listing));
}

void Manifest::merge(const Manifest& other) {
  deploy::Listing both = *listing_;
  std::ranges::copy(other.listing_->problems, std::back_inserter(both.problems));
  std::ranges::copy(other.listing_->programs, std::back_inserter(both.programs));
  std::ranges::copy(other.listing_->folders, std::back_inserter(both.folders));
  both.kernel_count += other.listing_->kernel_count;
  *this = Manifest(std::move(both));
}

}  // namespace kiln

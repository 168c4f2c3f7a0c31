#include "jit/compile_inputs.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include <kiln/error.hpp>

#include "compile/options/flags.hpp"
#include "compile/prepare/prepare.hpp"
#include "compile/source/tree_reader.hpp"
#include "core/bytes.hpp"
#include "core/digest.hpp"
#include "core/text.hpp"
#include "platform/paths.hpp"
#include "remote/sodium.hpp"

namespace kiln::detail {
namespace {

/// A source gets an index if reading it takes at least this much memory, as 64 KiB of text does.
constexpr std::uint64_t least_indexed_memory = std::uint64_t{192} << 10U;

/// Change this whenever kiln comes to treat NVRTC's output, or to describe a kernel, in another way.
constexpr std::string_view key_version = "kiln compile 2";

/// A key must be known without a compiler, so it holds the options that kiln would add for this sample.
constexpr compile::Target sample_target{{9, 0}};
constexpr cuda::Version sample_nvrtc{13, 0};

/// The added options that `key_version` implies. Stored keys leave these out, and hold any other list.
constexpr std::string_view implied_compile_options =
    "--gpu-architecture=sm_90 --device-as-default-execution-space -D__ORDER_LITTLE_ENDIAN__=1234 "
    "-D__ORDER_BIG_ENDIAN__=4321 -D__BYTE_ORDER__=__ORDER_LITTLE_ENDIAN__ --ptxas-options=-v --no-cache";
constexpr std::string_view implied_link_options =
    "-arch=sm_90 -lto -Xptxas=-v -ftz=0 -prec-div=1 -prec-sqrt=1 -fma=1";

/// Returns the options as a key holds them, which is not at all if they are the `implied` ones.
std::vector<std::string> unless_implied(std::vector<std::string> added, std::string_view implied) {
  return join(added, " ") != implied ? std::move(added) : std::vector<std::string>();
}

void write_added_options(ByteWriter& writer, const std::vector<std::string>& added) {
  if (!added.empty()) {
    writer.strings(added);
  }
}

std::string digest_of_tree(const compile::SourceTree& tree, std::string (*digest_of)(std::string_view)) {
  ByteWriter writer;
  for (const compile::SourceFile& file : tree.files) {
    writer.string(file.name);
    writer.string(digest_of(*file.text));
  }
  for (const auto& [name, text] : tree.forwarding_headers) {
    writer.string(name);
    writer.string(text);
  }
  if (!tree.image.empty()) {
    writer.string(digest_of(tree.image));
  }
  return digest_of(writer.bytes());
}

std::string fields_of_compile(const CompileInputs& inputs, std::string_view tree_digest) {
  const auto& added = made_once([] {
    return unless_implied(compile::nvrtc_options({}, sample_target, sample_nvrtc), implied_compile_options);
  });

  ByteWriter writer;
  writer.string(key_version);
  writer.string(tree_digest);
  writer.strings(inputs.options);
  writer.strings(inputs.instantiations);
  write_added_options(writer, added);
  for (const std::string& setting : compile::compiler_environment()) {
    writer.string(setting);
  }
  return writer.bytes();
}

std::string fields_of_link(const std::vector<CompileInputs>& objects,
                           const std::function<std::string(const CompileInputs&)>& digest_of) {
  ByteWriter writer;
  writer.string("link");
  write_added_options(writer,
                      unless_implied(compile::link_options(compile::object_options({}, true), sample_target),
                                     implied_link_options));
  for (const CompileInputs& object : objects) {
    writer.string(digest_of(object));
  }
  return writer.bytes();
}

/// Returns a key for all that decides a tree, except the options.
std::string key_of_source(const Source& source, const ProgramOptions& given, bool has_line_information) {
  ByteWriter writer;
  writer.number(static_cast<std::uint64_t>(source.kind()));

  writer.string(digest(source.contents()));
  writer.number(reinterpret_cast<std::uintptr_t>(source.folder().data()));
  writer.number(source.folder().size());
  writer.number(has_line_information ? 1 : 0);

  // Line information has the real paths, which a link that is pointed elsewhere changes.
  std::error_code absent;
  const auto spelling_of = [&](const std::filesystem::path& it) {
    return text_of(it) + (has_line_information ? text_of(std::filesystem::canonical(it, absent)) : "");
  };
  writer.string(spelling_of(source.path()));
  writer.number(given.include_dirs.size());
  for (const std::filesystem::path& directory : given.include_dirs) {
    writer.string(spelling_of(directory));
  }
  for (const auto& [path, text] : given.headers) {
    writer.string(path);
    writer.string(digest(text));
  }
  return digest(writer.bytes());
}

}  // namespace

SourceSnapshot::SourceSnapshot(compile::SourceTree tree)
    : tree_(std::move(tree)), digest_(digest_of_tree(tree_, kiln::digest)) {}

const std::string& SourceSnapshot::strong_digest() const {
  return strong_digest_.get([&] { return digest_of_tree(tree(), remote::strong_digest); });
}

const std::string& SourceSnapshot::digest() const {
  const auto* const as_read = as_read_.peek();
  return as_read != nullptr ? (*as_read)->digest_ : digest_;
}

const compile::SourceTree& SourceSnapshot::tree() const {
  return read_ ? as_read_.get(read_)->tree_ : tree_;
}

std::shared_ptr<const SourceSnapshot> SnapshotCache::read(const Source& source, const ProgramOptions& given,
                                                          const std::vector<std::string>& options,
                                                          const compile::ReadLimits& limits,
                                                          const cache::Store* store) {
  if (store == nullptr || source.kind() == Source::Kind::embedded) {
    return read_texts(source, given, options, limits, nullptr);
  }

  // A small source is read in about the time that looking for its entry takes.
  try {
    const std::uint64_t memory =
        limits.memory > 0 ? std::min(limits.memory, least_indexed_memory) : least_indexed_memory;
    return read_texts(source, given, options, {limits.time, memory}, nullptr);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::compile_aborted) {
      throw;
    }
  }

  const SourceIndex index(*store, key_of_source(source, given, compile::wants_line_information(options)),
                          source, given, options);
  const auto read = [=, this] { return read_texts(source, given, options, limits, &index); };
  std::optional<std::string> digest = index.find();
  return digest ? std::make_shared<const SourceSnapshot>(std::move(*digest), read) : read();
}

std::shared_ptr<const SourceSnapshot> SnapshotCache::read_texts(const Source& source,
                                                                const ProgramOptions& given,
                                                                const std::vector<std::string>& options,
                                                                const compile::ReadLimits& limits,
                                                                const SourceIndex* index) {
  const bool has_line_information = compile::wants_line_information(options);
  const std::scoped_lock lock(mutex_);
  Variants& variants = sources_[key_of_source(source, given, has_line_information)];
  if (const auto known =
          variants.by_options.find(compile::options_that_shape_tree(options, variants.macros_read));
      known != variants.by_options.end()) {
    return known->second;
  }

  const auto start = std::chrono::system_clock::now();
  const bool needs_stamp = index != nullptr && source.kind() == Source::Kind::file;
  const auto stamp = needs_stamp ? platform::stamp_file(source.path()) : std::nullopt;
  compile::SourceTree tree = compile::read_source_tree(source, given, limits);
  if (needs_stamp && !stamp) {
    tree.stamps.reset();
  } else if (needs_stamp && tree.stamps) {
    tree.stamps->insert_or_assign(source.path().native(), stamp);
  }
  if (has_line_information) {
    tree.show_origins();
  }
  for (compile::SourceFile& file : tree.files) {
    file.text = texts_.try_emplace(digest(*file.text), file.text).first->second;
  }

  // The older trees keep their keys: options that match one agree with it on every macro that it read.
  variants.macros_read.insert(tree.macros_read.begin(), tree.macros_read.end());
  const auto snapshot = std::make_shared<const SourceSnapshot>(std::move(tree));
  if (index != nullptr) {
    index->store(snapshot->tree(), snapshot->digest(), start);
  }
  return variants.by_options[compile::options_that_shape_tree(options, variants.macros_read)] = snapshot;
}

CompileInputs::CompileInputs(const SourceSnapshot& source, const std::vector<std::string>& user_options,
                             std::vector<std::string> names)
    : snapshot(source),
      options(user_options),
      instantiations(std::move(names)),
      hash(to_hex(digest(fields_of_compile(*this, snapshot.digest())))) {}

CompileInputs::CompileInputs(std::vector<CompileInputs> parts)
    : snapshot(parts.front().snapshot),
      options(parts.front().options),
      instantiations(parts.front().instantiations),
      objects(std::move(parts)),
      hash(to_hex(digest(fields_of_link(objects, &CompileInputs::hash)))) {}

/// With the `preparation_digest` in it, two versions of kiln do not replace each other's objects.
std::string CompileInputs::request() const {
  const std::string fields = objects.empty() ? fields_of_compile(*this, snapshot.strong_digest())
                                             : fields_of_link(objects, &CompileInputs::request);
  return remote::strong_digest(fields + std::string(compile::preparation_digest));
}

CompileInputs CompileInputs::as_read() const {
  std::vector<CompileInputs> parts;
  for (const CompileInputs& source : sources()) {
    std::ignore = source.tree();
    parts.emplace_back(source.snapshot, source.options, source.instantiations);
  }
  return objects.empty() ? std::move(parts.front()) : CompileInputs(std::move(parts));
}

}  // namespace kiln::detail

// A message is CBOR, within a frame that never changes, so that any two versions can say that they differ.
// In the encoding of core/bytes.hpp, a request is the sender's version and the CBOR. A reply is 1 and the
// CBOR, or else 0, an error's code and its message.
#include "jit/worker_protocol.hpp"

#include <memory>
#include <utility>

#include <nlohmann/json.hpp>

#include <kiln/version.hpp>

#include "core/bytes.hpp"
#include "core/fail.hpp"
#include "platform/paths.hpp"

// These conversions must be in their types' own namespaces, where nlohmann looks for them.
// NOLINTBEGIN(misc-use-internal-linkage)

namespace kiln {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Parameter, kind, size, type)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelInfo, name, symbol, parameters, max_threads, registers, shared_bytes,
                                   stack_bytes, spill_store_bytes, spill_load_bytes)

namespace cuda {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Version, major, minor)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Capability, major, minor)

// On Windows, nlohmann's own conversion of a path would go through the code page.
inline void to_json(nlohmann::json& json, const NvrtcFiles& it) {
  json = {text_of(it.library), text_of(it.builtins), it.version,
          it.build_id,         it.was_named,         text_of(it.found_at)};
}

inline void from_json(const nlohmann::json& json, NvrtcFiles& it) {
  const auto path = [&](std::size_t index) { return path_of(json.at(index).get<std::string>()); };
  it = {path(0), path(1), json.at(2).get<Version>(), json.at(3).get<std::string>(), json.at(4).get<bool>(),
        path(5)};
}

}  // namespace cuda

namespace compile {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Target, capability, features, output)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ToolkitFolder, path, names, contents)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ToolkitSnapshot, folders, stamps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Dependencies, toolkit_version, linker, system, builtins, preparation,
                                   toolkit_snapshots)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Compiled, image, kernels, warnings, templates, dependencies)

inline void to_json(nlohmann::json& json, const SourceFile& it) {
  json = {it.name, it.origin, *it.text};
}

inline void from_json(const nlohmann::json& json, SourceFile& it) {
  it = {json.at(0).get<std::string>(), json.at(1).get<std::string>(),
        std::make_shared<const std::string>(json.at(2).get<std::string>())};
}

inline void to_json(nlohmann::json& json, const Object& it) {
  json = {it.origin, *it.binary};
}

inline void from_json(const nlohmann::json& json, Object& it) {
  it = {json.at(0).get<std::string>(), std::make_shared<const Compiled>(json.at(1).get<Compiled>())};
}

// The headers go as a list, because the keys of an object must be UTF-8.
using NamedTexts = std::vector<std::pair<std::string, std::string>>;

inline void to_json(nlohmann::json& json, const SourceTree& it) {
  json = {it.files, NamedTexts(it.forwarding_headers.begin(), it.forwarding_headers.end()), it.needs_toolkit,
          it.image};
}

inline void from_json(const nlohmann::json& json, SourceTree& it) {
  const auto headers = json.at(1).get<NamedTexts>();
  json.at(0).get_to(it.files);
  it.forwarding_headers = {headers.begin(), headers.end()};
  json.at(2).get_to(it.needs_toolkit);
  json.at(3).get_to(it.image);
}

}  // namespace compile

// NOLINTEND(misc-use-internal-linkage)

namespace detail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkerRequest, memory_limit, nvrtc, tree, options, instantiations, target,
                                   objects)

namespace {

/// Turns each string into bytes, and bytes back into a string. CBOR's strings must be UTF-8, which sources,
/// logs, paths and cubins need not be.
void swap_strings_and_bytes(nlohmann::json& json) {
  if (json.is_string()) {
    const auto& text = json.get_ref<const std::string&>();
    json = nlohmann::json::binary({text.begin(), text.end()});
  } else if (json.is_binary()) {
    json = std::string(json.get_binary().begin(), json.get_binary().end());
  } else if (json.is_structured()) {
    for (nlohmann::json& member : json) {
      swap_strings_and_bytes(member);
    }
  }
}

std::string finish_message(ByteWriter frame, nlohmann::json body) {
  swap_strings_and_bytes(body);
  std::string cbor;
  nlohmann::json::to_cbor(body, cbor);
  frame.string(cbor);
  return frame.bytes();
}

nlohmann::json read_body(ByteReader& frame) {
  nlohmann::json body = nlohmann::json::from_cbor(frame.string());
  swap_strings_and_bytes(body);
  return body;
}

std::string reply_with(nlohmann::json body) {
  ByteWriter frame;
  frame.number(1);
  return finish_message(frame, std::move(body));
}

}  // namespace

std::string encode_request(const WorkerRequest& request) {
  ByteWriter frame;
  frame.string(version());
  return finish_message(frame, request);
}

WorkerRequest decode_request(std::string_view message) try {
  ByteReader frame(message);
  if (const std::string_view sender = frame.string(); sender != version()) {
    fail(
        ErrorCode::no_compiler,
        "the worker is kiln {}, but this program has kiln {}. Name the matching command in Isolation::worker",
        version(), sender);
  }
  return read_body(frame).get<WorkerRequest>();
} catch (const nlohmann::json::exception&) {
  fail(ErrorCode::no_compiler, "the worker is from another build of kiln {} than this program", version());
}

std::string encode_reply(const compile::Compiled& binary) {
  return reply_with(binary);
}

std::string encode_reply(const Error& error) {
  if (const auto* const it = dynamic_cast<const CompileError*>(&error)) {
    return reply_with(
        {{"error", it->what()}, {"file", it->file()}, {"line", it->line()}, {"log", it->log()}});
  }

  ByteWriter frame;
  frame.number(0);
  frame.number(static_cast<std::uint64_t>(error.code()));
  frame.string(error.what());
  return frame.bytes();
}

compile::Compiled decode_reply(std::string_view message) try {
  ByteReader frame(message);
  if (frame.number() == 0) {
    const auto code = static_cast<ErrorCode>(frame.number());
    throw Error(code, std::string(frame.string()));
  }

  const nlohmann::json body = read_body(frame);
  if (body.contains("error")) {
    throw CompileError(body.at("error").get<std::string>(), body.at("file").get<std::string>(),
                       body.at("line").get<int>(), body.at("log").get<std::string>());
  }
  return body.get<compile::Compiled>();
} catch (const nlohmann::json::exception&) {
  fail(ErrorCode::compile_aborted, "a worker's reply makes no sense");
}

}  // namespace detail
}  // namespace kiln

#include "checkpoint/header.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <tuple>
#include <utility>

#include "core/tensor.hpp"
#include "core/text.hpp"
#include "manifest/json.hpp"

namespace kiln::checkpoint {
namespace {

using manifest::JsonValue;

constexpr std::string_view metadata_key = "__metadata__";

struct ElementType {
  std::string_view name;
  std::uint64_t bytes;
  std::optional<DType> dtype;
};

/// A DType is written by the first name that it has here. The size of a type that is not here is not checked.
constexpr auto element_types = std::to_array<ElementType>({{"F32", 4, DType::f32},
                                                           {"F16", 2, DType::f16},
                                                           {"BF16", 2, DType::bf16},
                                                           {"U8", 1, DType::u8},
                                                           {"BOOL", 1, DType::u8},
                                                           {"I16", 2, DType::i16},
                                                           {"I32", 4, DType::i32},
                                                           {"I64", 8, DType::i64},
                                                           {"F8_E5M2", 1, DType::e5m2},
                                                           {"F8_E4M3", 1, {}},
                                                           {"F64", 8, {}},
                                                           {"I8", 1, {}},
                                                           {"U16", 2, {}},
                                                           {"U32", 4, {}},
                                                           {"U64", 8, {}}});

JsonValue parse_object(std::string_view json, std::string_view origin) {
  JsonValue root;
  try {
    root = manifest::parse_json(json, origin);
  } catch (const Error& error) {
    throw Error(ErrorCode::invalid_checkpoint, error.what());
  }
  if (root.kind != JsonValue::Kind::object) {
    refuse(origin, "the JSON must be an object");
  }
  return root;
}

const JsonValue* find_member(const JsonValue& object, std::string_view key, JsonValue::Kind kind) {
  const auto found = std::ranges::find(object.members, key, &JsonValue::key);
  return found != object.members.end() && found->kind == kind ? &*found : nullptr;
}

std::vector<std::int64_t> read_sizes(const JsonValue& tensor, std::string_view key, std::string_view origin) {
  const JsonValue* const list = find_member(tensor, key, JsonValue::Kind::list);
  if (list == nullptr) {
    refuse(origin, "the tensor '{}' has no list '{}'", excerpt(tensor.key), key);
  }

  std::vector<std::int64_t> sizes;
  for (const JsonValue& member : list->members) {
    sizes.push_back(member.is_string ? -1 : parse_integer(member.text).value_or(-1));
    if (sizes.back() < 0) {
      refuse(origin, "the '{}' of the tensor '{}' must be whole numbers from 0 on", key, excerpt(tensor.key));
    }
  }
  return sizes;
}

/// Returns the bytes of a dense tensor, or the largest number if they overflow.
std::uint64_t bytes_of(const Dims& shape, std::uint64_t element_bytes) {
  constexpr std::uint64_t most = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t bytes = element_bytes;
  for (const std::uint64_t size : shape) {
    bytes = size != 0 && bytes > most / size ? most : bytes * size;
  }
  return bytes;
}

Entry read_entry(const JsonValue& tensor, std::string_view origin) {
  const JsonValue* const type = find_member(tensor, "dtype", JsonValue::Kind::scalar);
  if (type == nullptr || !type->is_string) {
    refuse(origin, "the tensor '{}' has no 'dtype'", excerpt(tensor.key));
  }
  const std::vector<std::int64_t> shape = read_sizes(tensor, "shape", origin);
  if (shape.size() > Dims::max_rank) {
    refuse(origin, "the tensor '{}' has {} axes, and the limit is {}", excerpt(tensor.key), shape.size(),
           Dims::max_rank);
  }
  const std::vector<std::int64_t> offsets = read_sizes(tensor, "data_offsets", origin);
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    refuse(origin, "the 'data_offsets' of the tensor '{}' must be its start and its end",
           excerpt(tensor.key));
  }

  Entry entry{.name = tensor.key,
              .tensor = {.type = type->text, .dtype = {}, .shape = shape},
              .begin = static_cast<std::uint64_t>(offsets[0]),
              .end = static_cast<std::uint64_t>(offsets[1])};
  // NOLINTNEXTLINE(readability-qualified-auto): the iterator is no pointer in every standard library
  if (const auto known = std::ranges::find(element_types, type->text, &ElementType::name);
      known != element_types.end()) {
    entry.tensor.dtype = known->dtype;
    if (bytes_of(entry.tensor.shape, known->bytes) != entry.end - entry.begin) {
      refuse(origin, "the tensor '{}' has {} bytes, which does not fit its shape {} of {}",
             excerpt(entry.name), entry.end - entry.begin, to_string(entry.tensor.shape), known->name);
    }
  }
  return entry;
}

CheckpointMetadata read_metadata(const JsonValue& object, std::string_view origin) {
  const bool is_object = object.kind == JsonValue::Kind::object || object.kind == JsonValue::Kind::null;
  if (!is_object || !std::ranges::all_of(object.members, &JsonValue::is_string)) {
    refuse(origin, "'{}' must be an object of texts", metadata_key);
  }

  CheckpointMetadata metadata;
  for (const JsonValue& member : object.members) {
    metadata.emplace(member.key, member.text);
  }
  return metadata;
}

std::string as_json(std::string_view text) {
  std::optional<std::string> json = manifest::json_string(text);
  if (!json) {
    fail(ErrorCode::invalid_argument, "'{}' cannot stand in a checkpoint, because it is not UTF-8",
         excerpt(text));
  }
  return std::move(*json);
}

}  // namespace

Header parse_header(std::string_view json, std::string_view origin) {
  const JsonValue root = parse_object(json, origin);
  Header header;
  for (const JsonValue& member : root.members) {
    if (member.key == metadata_key) {
      header.metadata = read_metadata(member, origin);
    } else {
      header.entries.push_back(read_entry(member, origin));
    }
  }

  std::ranges::sort(header.entries, {}, [](const Entry& it) { return std::tie(it.begin, it.end, it.name); });
  std::uint64_t end = 0;
  for (const Entry& entry : header.entries) {
    if (entry.begin != end) {
      refuse(origin, "the tensor '{}' starts at byte {} of the data, but those before it end at {}",
             excerpt(entry.name), entry.begin, end);
    }
    end = entry.end;
  }
  return header;
}

Header plan_header(const std::map<std::string, ConstTensor>& tensors, const CheckpointMetadata& metadata) {
  Header header{.entries = {}, .metadata = metadata};
  for (const std::size_t element_bytes : {8, 4, 2, 1}) {
    for (const auto& [name, tensor] : tensors) {
      if (name == metadata_key) {
        fail(ErrorCode::invalid_argument, "the format keeps the name '{}' for itself", name);
      }
      if (!tensor.has_value()) {
        fail(ErrorCode::invalid_argument, "the tensor '{}' is absent, and cannot be saved", excerpt(name));
      }
      if (size_of(tensor.dtype()) == element_bytes) {
        const std::string type(std::ranges::find(element_types, tensor.dtype(), &ElementType::dtype)->name);
        const std::uint64_t begin = header.data_bytes();
        header.entries.push_back(
            {name, {type, tensor.dtype(), tensor.shape()}, begin, begin + tensor.size() * element_bytes});
      }
    }
  }
  return header;
}

std::string format_header(const Header& header) {
  std::vector<std::string> members;
  for (const auto& [key, text] : header.metadata) {
    members.push_back(as_json(key) + ':' + as_json(text));
  }
  if (!members.empty()) {
    members = {formatted(R"("{}":{{{}}})", metadata_key, join(members, ","))};
  }

  for (const Entry& entry : header.entries) {
    std::vector<std::string> sizes;
    for (const std::int64_t size : entry.tensor.shape) {
      sizes.push_back(std::to_string(size));
    }
    members.push_back(formatted(R"({}:{{"dtype":{},"shape":[{}],"data_offsets":[{},{}]}})",
                                as_json(entry.name), as_json(entry.tensor.type), join(sizes, ","),
                                entry.begin, entry.end));
  }

  std::string json = '{' + join(members, ",") + '}';
  json.resize((json.size() + 7) / 8 * 8, ' ');
  return json;
}

std::map<std::string, std::vector<std::string>> parse_index(std::string_view json, std::string_view origin) {
  const JsonValue root = parse_object(json, origin);
  const JsonValue* const weights = find_member(root, "weight_map", JsonValue::Kind::object);
  if (weights == nullptr) {
    refuse(origin, "this is no index of shards, since it has no 'weight_map'");
  }

  std::map<std::string, std::vector<std::string>> shards;
  for (const JsonValue& tensor : weights->members) {
    // A downloaded index must not lead to files outside its folder.
    constexpr std::string_view forbidden("/\\:\0", 4);
    if (tensor.text.empty() || tensor.text.find_first_of(forbidden) != npos) {
      refuse(origin, "the shard of the tensor '{}' must be a file beside the index, not '{}'",
             excerpt(tensor.key), excerpt(tensor.text));
    }
    shards[tensor.text].push_back(tensor.key);
  }
  return shards;
}

}  // namespace kiln::checkpoint

#include "core/encoding.hpp"

#include <algorithm>
#include <utility>

#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>

#include "core/text.hpp"

namespace kiln {
namespace {

/// This is an output stream for RapidJSON.
struct StringOutput {
  using Ch = char;
  std::string text;

  void Put(char byte) { text += byte; }  // NOLINT(readability-identifier-naming)
};

std::string utf16_to_utf8(const std::u16string& units) {
  using Utf16 = rapidjson::UTF16<char16_t>;
  rapidjson::GenericStringStream<Utf16> input(units.c_str());
  StringOutput output;
  while (input.Tell() < units.size()) {
    // Half of a surrogate pair is kept, like any other byte that is not UTF-8.
    const auto start = input;
    if (!rapidjson::Transcoder<Utf16, rapidjson::UTF8<>>::Transcode(input, output)) {
      input = start;
      rapidjson::UTF8<>::Encode(output, input.Take());
    }
  }
  return std::move(output.text);
}

}  // namespace

std::string decode_text(std::string_view bytes) {
  // RapidJSON tells the encoding from two ASCII characters. Only a text's first is sure to be one, so its
  // two bytes are given twice.
  const std::string_view start = bytes.substr(0, 2);
  std::string text = std::string(start).append(bytes);
  rapidjson::MemoryStream stream(text.data(), text.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> input(stream);

  if (input.GetType() == rapidjson::kUTF8) {
    text.erase(0, start.size());
  } else {
    // The stream drops a repeated byte order mark by itself.
    if (!input.HasBOM()) {
      input.Take();
    }
    std::u16string units(bytes.size() / 2, u'\0');
    std::ranges::generate(units, [&] { return static_cast<char16_t>(input.Take()); });
    text = utf16_to_utf8(units.append(bytes.size() % 2, u'\uFFFD'));
  }

  if (text.starts_with("\xEF\xBB\xBF")) {
    text.erase(0, 3);
  }
  text.erase(text.find_last_not_of(std::string_view("\0\x1a", 2)) + 1);
  return replace_all(replace_all(std::move(text), "\r\n", "\n"), "\r", "\n");
}

}  // namespace kiln

#include <tuple>

#include <gtest/gtest.h>

#include <kiln/safetensors.hpp>

#include "checkpoint/files.hpp"
#include "core/format.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace kiln::test {
namespace {

std::string tensor_json(std::string_view name, std::string_view type, std::string_view shape,
                        std::string_view offsets) {
  return formatted(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, type, shape, offsets);
}

std::string file_of_one(std::string_view name) {
  return checkpoint_file('{' + tensor_json(name, "I16", "2", "0,4") + '}', "abcd");
}

class OpenCheckpointTest : public testing::Test {
 protected:
  static testing::AssertionResult refuses(const fs::path& path,
                                          std::initializer_list<std::string_view> parts) {
    return fails([&] { std::ignore = Safetensors(path); }, ErrorCode::invalid_checkpoint, parts);
  }

  [[nodiscard]] testing::AssertionResult refuses_header(const std::string& members, std::size_t bytes,
                                                        std::initializer_list<std::string_view> parts) const {
    return refuses(
        scratch.write("a.safetensors", checkpoint_file('{' + members + '}', std::string(bytes, 'x'))), parts);
  }

  [[nodiscard]] fs::path index(const std::string& weights) const {
    return scratch.write("model.safetensors.index.json", R"({"weight_map": {)" + weights + "}}");
  }

  Scratch scratch;
};

TEST_F(OpenCheckpointTest, ListsTensorsOfEveryKindInAnyOrder) {
  const std::string header = '{' + tensor_json("é", "BF16", "2,3", "9,21") + R"(,"__metadata__":{"k":"v"},)" +
                             tensor_json("empty", "F32", "0,7", "9,9") + ',' +
                             tensor_json("scalar", "F64", "", "0,8") + ',' +
                             tensor_json("newer", "F4", "2", "8,9") + "}   ";
  scratch.write("model.safetensors", checkpoint_file(header, std::string(21, 'x')));
  const Safetensors checkpoint(scratch.path());

  EXPECT_EQ(checkpoint.tensors().size(), 4U);
  EXPECT_EQ(checkpoint.at("é").dtype, DType::bf16);
  EXPECT_EQ(checkpoint.at("é").shape, Dims(2, 3));
  EXPECT_EQ(checkpoint.at("scalar").shape.rank(), 0);
  EXPECT_EQ(checkpoint.at("scalar").dtype, std::nullopt);
  EXPECT_EQ(checkpoint.at("newer").type, "F4");
  EXPECT_EQ(checkpoint.metadata(), (CheckpointMetadata{{"k", "v"}}));
  EXPECT_TRUE(fails([&] { std::ignore = checkpoint.at("scaler"); }, ErrorCode::invalid_argument,
                    {"no tensor 'scaler'. Did you mean 'scalar'?"}));
}

TEST_F(OpenCheckpointTest, RefusesAFileThatIsCutAnywhereOrTooLong) {
  const std::string whole = file_of_one("w");
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_TRUE(
        refuses(scratch.write("a.safetensors", whole.substr(0, size)), {"a.safetensors", "cut short"}));
  }
  EXPECT_TRUE(refuses(scratch.write("a.safetensors", whole + 'x'), {"too long"}));
}

TEST_F(OpenCheckpointTest, RefusesTensorsThatDoNotFitTheirBytes) {
  const std::string first = tensor_json("a", "U8", "4", "0,4") + ',';
  EXPECT_TRUE(refuses_header(first + tensor_json("b", "U8", "4", "2,6"), 6, {"'b' starts at byte 2"}));
  EXPECT_TRUE(refuses_header(first + tensor_json("b", "U8", "4", "5,9"), 9, {"'b' starts at byte 5"}));
  EXPECT_TRUE(refuses_header(first + tensor_json("a", "I8", "4", "0,4"), 4, {"'a' stands twice"}));
  EXPECT_TRUE(refuses_header(tensor_json("a", "F32", "4", "0,4"), 4, {"'a' has 4 bytes", "F32"}));
  EXPECT_TRUE(refuses_header(tensor_json("a", "U8", "4294967296,4294967296", "0,0"), 0, {"'a' has 0 bytes"}));
}

TEST_F(OpenCheckpointTest, RefusesAHeaderThatMakesNoSense) {
  for (const char* const shape : {"-1", "1.5", R"("1")", "null", "[1]", "99999999999999999999"}) {
    EXPECT_TRUE(refuses_header(tensor_json("a", "U8", shape, "0,1"), 1, {"'shape'", "whole numbers"}))
        << shape;
  }
  EXPECT_TRUE(refuses_header(tensor_json("a", "U8", "1,1,1,1,1,1,1,1,1", "0,1"), 1, {"9 axes"}));
  EXPECT_TRUE(refuses_header(tensor_json("a", "U8", "1", "1,0"), 1, {"its start and its end"}));
  EXPECT_TRUE(refuses_header(R"("a":{"dtype":"U8"})", 0, {"no list 'shape'"}));
  EXPECT_TRUE(refuses_header(R"("a":{"dtype":5})", 0, {"no 'dtype'"}));
  EXPECT_TRUE(refuses_header(R"("__metadata__":{"a":1})", 0, {"object of texts"}));
  EXPECT_TRUE(refuses_header("?", 0, {"not JSON"}));
}

TEST_F(OpenCheckpointTest, SaysWhatIsThereInPlaceOfACheckpoint) {
  EXPECT_TRUE(refuses(scratch.path(), {"neither model.safetensors nor"}));
  EXPECT_TRUE(refuses(scratch.write("a", "version https://git-lfs.github.com/spec/v1\n"), {"git lfs pull"}));
  EXPECT_TRUE(refuses(scratch.write("a.bin", "PK\3\4 a pickle"), {"no safetensors file"}));
  EXPECT_TRUE(refuses(scratch.write("config.json", R"({"n_layer": 12})"), {"no 'weight_map'"}));
  EXPECT_TRUE(
      fails([&] { std::ignore = Safetensors(scratch / "absent"); }, ErrorCode::system_failed, {"absent"}));
}

TEST_F(OpenCheckpointTest, FollowsAnIndexOnlyToShardsThatAgreeWithIt) {
  scratch.write("1", file_of_one("a"));
  scratch.write("2", file_of_one("b"));
  scratch.write("3", file_of_one("a"));
  std::ignore = index(R"("a": "1", "b": "2")");
  EXPECT_EQ(Safetensors(scratch.path()).tensors().size(), 2U);

  EXPECT_TRUE(refuses(index(R"("a": "2", "b": "1")"), {"the shard 1 lacks the tensor 'b'"}));
  EXPECT_TRUE(refuses(index(R"("a": "1", "c": "3")"), {"'a' is in both"}));
  EXPECT_TRUE(refuses(index(R"("a": "../1")"), {"beside the index", "../1"}));
  EXPECT_TRUE(
      fails([&] { std::ignore = Safetensors(index(R"("a": "lost")")); }, ErrorCode::system_failed, {"lost"}));
}

}  // namespace
}  // namespace kiln::test

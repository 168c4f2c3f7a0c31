#include "checkpoint/transfer.hpp"

#include <numeric>

#include <kiln/graph.hpp>
#include <kiln/safetensors.hpp>

#include "checkpoint/files.hpp"
#include "support/kernel_test.hpp"

namespace kiln::test {
namespace {

using Numbers = std::vector<std::int32_t>;

class CheckpointTest : public KernelTest {
 protected:
  Scratch folder;
  fs::path path = folder / "model.safetensors";
};

TEST_F(CheckpointTest, WritesTheBytesThatTheFormatPrescribes) {
  const DeviceBuffer<std::uint8_t> bytes(runtime, {'x', 'y', 'z'});
  const DeviceBuffer<float> one(runtime, {1.0F});
  save_safetensors(runtime, path,
                   {{"a\"\n", bytes.view({1, 3})}, {"b", one.view(Dims())}, {"c", bytes.view({0, 2})}},
                   {{"step", "7"}});

  EXPECT_EQ(read(path), checkpoint_file(R"({"__metadata__":{"step":"7"},)"
                                        R"("b":{"dtype":"F32","shape":[],"data_offsets":[0,4]},)"
                                        R"("a\"\n":{"dtype":"U8","shape":[1,3],"data_offsets":[4,7]},)"
                                        R"("c":{"dtype":"U8","shape":[0,2],"data_offsets":[7,7]}}       )",
                                        std::string_view("\0\0\x80\x3fxyz", 7)));
}

TEST_F(CheckpointTest, KeepsATensorOfSeveralPartsAndEveryType) {
  Numbers numbers(storage::part_bytes / 2 + 2);
  std::iota(numbers.begin(), numbers.end(), 1);
  const DeviceBuffer<std::int32_t> from(runtime, numbers);
  for (const DType dtype :
       {DType::f32, DType::f16, DType::bf16, DType::u8, DType::i32, DType::i64, DType::i16, DType::e5m2}) {
    const Dims shape(static_cast<std::int64_t>(4 * numbers.size() / size_of(dtype)));
    save_safetensors(runtime, path, {{"w", {from.data(), dtype, shape}}});
    DeviceBuffer<std::int32_t> to(runtime, Numbers(numbers.size()));
    Safetensors(path).load(runtime, "w", {to.data(), dtype, shape});
    EXPECT_TRUE(to.to_vector() == numbers) << name_of(dtype);
  }
}

TEST_F(CheckpointTest, SavesAndLoadsStridedTensors) {
  const Stream stream(runtime);
  const DeviceBuffer<std::int32_t> from(runtime, {1, 2, 3, 4, 5, 6});
  save_safetensors(runtime, path, {{"w", {from.data(), {3, 2}, {1, 3}}}}, {}, stream);

  DeviceBuffer<std::int32_t> to(runtime, Numbers(9));
  Safetensors(path).load(runtime, "w", {to.data(), {3, 2}, {3, 1}}, stream);
  EXPECT_EQ(to.to_vector(), (Numbers{1, 4, 0, 2, 5, 0, 3, 6, 0}));
}

TEST_F(CheckpointTest, LoadsEachTensorFromItsShard) {
  DeviceBuffer<std::int32_t> both(runtime, {1, 2});
  save_safetensors(runtime, folder / "1", {{"b", {both.data(), {1}}}});
  save_safetensors(runtime, folder / "2", {{"a", {both.data() + 1, {1}}}}, {{"a longer", "header"}});
  const Safetensors checkpoint(folder.write("i.json", R"({"weight_map": {"a": "2", "b": "1"}})"));
  checkpoint.load(runtime, "a", {both.data(), {1}});
  checkpoint.load(runtime, "b", {both.data() + 1, {1}});
  EXPECT_EQ(both.to_vector(), (Numbers{2, 1}));
}

TEST_F(CheckpointTest, RefusesAnotherShapeOrTypeAndAFileThatShrank) {
  DeviceBuffer<std::int32_t> numbers(runtime, {1, 2});
  save_safetensors(runtime, path, {{"w", numbers.view({2})}});
  const Safetensors checkpoint(path);
  const auto load = [&](const Tensor& to) { return [&, to] { checkpoint.load(runtime, "w", to); }; };
  EXPECT_TRUE(
      fails(load(numbers.view({1, 2})), ErrorCode::invalid_argument, {"'w'", "[2] of I32", "[1, 2]"}));
  EXPECT_TRUE(fails(load({numbers.data(), DType::f32, {2}}), ErrorCode::invalid_argument, {"of f32"}));
  EXPECT_TRUE(fails(load({}), ErrorCode::invalid_argument, {"absent"}));

  fs::resize_file(path, fs::file_size(path) - 1);
  EXPECT_TRUE(fails(load(numbers.view({2})), ErrorCode::invalid_checkpoint, {"cut short"}));
}

TEST_F(CheckpointTest, ASaveThatFailsLeavesTheOldFileAndNothingElse) {
  const DeviceBuffer<std::int32_t> numbers(runtime, {1, 2});
  const ConstTensor good = numbers.view({2});
  save_safetensors(runtime, path, {{"w", good}});
  const auto before = files_in(folder.path());

  // The first of these fails only once a tensor has been written.
  for (const auto& bad : std::map<std::string, ConstTensor>{
           {"null", {nullptr, DType::u8, {2}}}, {"absent", {}}, {"__metadata__", good}, {"\xff", good}}) {
    EXPECT_TRUE(
        fails([&] { save_safetensors(runtime, path, {{"a", good}, bad}); }, ErrorCode::invalid_argument, {}));
    EXPECT_EQ(files_in(folder.path()), before);
  }
  EXPECT_TRUE(fails([&] { save_safetensors(runtime, folder / "model.safetensors.index.json", {}); },
                    ErrorCode::invalid_argument, {"the name of an index"}));
  for (const fs::path& bad : {folder.path(), folder / "absent" / "a"}) {
    EXPECT_TRUE(
        fails([&] { save_safetensors(runtime, bad, {}); }, ErrorCode::system_failed, {"cannot write"}));
  }
}

TEST_F(CheckpointTest, RefusesToBeCaptured) {
  if (on_harness()) {
    GTEST_SKIP() << "needs a driver that captures graphs";
  }
  const Stream stream(runtime);
  DeviceBuffer<std::int32_t> numbers(runtime, {1, 2});
  save_safetensors(runtime, path, {{"w", numbers.view({2})}});
  const auto load = [&] { Safetensors(path).load(runtime, "w", numbers.view({2}), stream); };
  EXPECT_TRUE(fails([&] { const Graph graph(runtime, stream, load); }, ErrorCode::invalid_argument,
                    {"cannot capture"}));
}

TEST_F(CheckpointTest, AnOpenCheckpointIsNotChangedByASave) {
  DeviceBuffer<std::int32_t> numbers(runtime, {1, 2});
  save_safetensors(runtime, path, {{"w", numbers.view({2})}});
  const Safetensors old(path);
  numbers.write(Numbers{3, 4});
  save_safetensors(runtime, path, {{"w", numbers.view({2})}});
  old.load(runtime, "w", numbers.view({2}));
  EXPECT_EQ(numbers.to_vector(), (Numbers{1, 2}));
}

}  // namespace
}  // namespace kiln::test

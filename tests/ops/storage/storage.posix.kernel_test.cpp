#include <csignal>

#include <sys/resource.h>

#include <kiln/ops/storage.hpp>

#include "support/operation_test.hpp"

namespace kiln::test {
namespace {

/// Makes the disk seem full once a file has so many bytes.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : old_handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &old_);
    const rlimit limit{bytes, old_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &old_);
    std::ignore = std::signal(SIGXFSZ, old_handler_);
  }

 private:
  void (*old_handler_)(int);
  rlimit old_{};
};

// NOLINTNEXTLINE(misc-multiple-inheritance): GoogleTest's way
class StorageTest : public OperationTest, public testing::WithParamInterface<StorageRoute> {
 protected:
  void SetUp() override {
    OperationTest::SetUp();
    if (IsSkipped() || HasFailure() || GetParam() != StorageRoute::direct || on_harness()) {
      return;
    }
    try {
      write({}, true);
      fs::remove(file);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  std::string any_bytes(std::size_t count) {
    std::string bytes(count, '\0');
    std::ranges::generate(bytes, [&] { return static_cast<char>(below(256)); });
    return bytes;
  }

  DeviceBuffer<char> on_device(std::string_view bytes) { return {runtime, std::span<const char>(bytes)}; }

  void write(const std::vector<FileRange<const void>>& ranges, bool truncate = false) {
    write_from_device(runtime, file, ranges, {truncate, GetParam()});
  }

  std::string read_back(std::uint64_t offset, std::size_t bytes) {
    DeviceBuffer<char> memory(runtime, bytes + 3);
    read_to_device(runtime, file, std::array{FileRange<void>{offset, memory.data() + 3, bytes}}, GetParam());
    return {memory.to_vector().data() + 3, bytes};
  }

  Scratch folder;
  fs::path file = folder / "tensors \xc3\xa9.bin";
};

TEST_P(StorageTest, RangesAtAnyOffsetLeaveTheRestOfTheFile) {
  std::string model;
  for (int i = 0; i < 12; ++i) {
    const std::string bytes = any_bytes(i == 5 ? 7'000'001 : below(2 << below(14)));
    const DeviceBuffer<char> memory = on_device(bytes);
    const std::size_t offset = below(std::ssize(model) + 5000);
    const std::size_t half = bytes.size() / 2;
    const std::size_t gap = below(2) * 100;
    const bool truncates = i == 8;
    write({{offset + half + gap, memory.data() + half, bytes.size() - half}, {offset, memory.data(), half}},
          truncates);

    model.resize(truncates ? 0 : model.size());
    model.resize(bytes.empty() ? model.size() : std::max(model.size(), offset + gap + bytes.size()));
    for (std::size_t at = 0; at < bytes.size(); ++at) {
      model[offset + at + (at < half ? 0 : gap)] = bytes[at];
    }
    ASSERT_TRUE(read(file) == model);
    const std::size_t first = below(std::ssize(model) / 4 + 1);
    ASSERT_TRUE(read_back(first, model.size() - first) == model.substr(first));
  }
  EXPECT_EQ(files_in(folder.path()).size(), 1);
}

TEST_P(StorageTest, TensorsOfAnyLayoutAreStoredInRowMajorOrder) {
  const std::string path = file.string();
  for (int i = 0; i < 8; ++i) {
    const DType dtype = any_type();
    const Dims shape{below(4), 1 + below(5), 1 + below(40)};
    Scattered saved = scattered(dtype, shape);
    Scattered loaded = scattered(dtype, shape);
    ops::save_tensors(runtime, {path, {{saved.tensor(), 5}}, true, GetParam()});
    ops::load_tensors(runtime, {path, {{loaded.tensor(), 5}}, GetParam()});
    EXPECT_TRUE(loaded.holds(exactly(saved.values())));

    std::vector<unsigned char> bytes(saved.values().size() * size_of(dtype));
    encode(dtype, saved.values(), bytes.data());
    EXPECT_EQ(read(file),
              bytes.empty() ? "" : std::string(5, '\0') + std::string(bytes.begin(), bytes.end()));
  }
}

TEST_P(StorageTest, AFullDiskIsAnErrorAndTheOldFileSurvives) {
  folder.write(file.filename(), "old");
  const DeviceBuffer<char> memory = on_device(any_bytes(5'000'000));
  for (const bool truncates : {false, true}) {
    const FileSizeLimit limit(3'000'000);
    EXPECT_THROW(write({{0, memory.data(), memory.size()}}, truncates), Error);
  }
  EXPECT_EQ(read(file), "old");
  EXPECT_EQ(files_in(folder.path()).size(), 1);
}

TEST_P(StorageTest, BadRangesAndFilesAreRefusedAndLoseNothing) {
  EXPECT_TRUE(fails([&] { read_back(0, 1); }, ErrorCode::system_failed, {"cannot read", "tensors"}));
  folder.write(file.filename(), "0123456789");
  EXPECT_TRUE(
      fails([&] { read_back(8, 3); }, ErrorCode::invalid_argument, {"3 bytes at the offset 8", "only 10"}));

  const DeviceBuffer<char> memory = on_device("abcdef");
  const auto refuses = [&](const std::vector<FileRange<const void>>& ranges, std::string_view message) {
    return fails([&] { write(ranges); }, ErrorCode::invalid_argument, {message});
  };
  EXPECT_TRUE(refuses({{5, memory.data(), 2}, {0, memory.data(), 6}}, "overlaps"));
  EXPECT_TRUE(refuses({{~std::uint64_t{0}, memory.data(), 2}}, "past the end of any file"));
  EXPECT_TRUE(refuses({{0, "on the host", 2}}, "a range"));
  EXPECT_TRUE(
      fails([&] { ops::save_tensors(runtime, {}); }, ErrorCode::invalid_argument, {"path is required"}));
  EXPECT_TRUE(fails([&] { write_from_device(runtime, folder / "absent" / "file", {}); },
                    ErrorCode::system_failed, {"cannot write", "absent"}));
  EXPECT_TRUE(
      fails([&] { write_from_device(runtime, folder.path(), {}); }, ErrorCode::system_failed, {"directory"}));
  EXPECT_EQ(read(file), "0123456789");
}

TEST_P(StorageTest, TensorsThatAreLoadedMustNotOverlap) {
  folder.write(file.filename(), "0123456789");
  DeviceBuffer<char> memory = on_device("abcdef");
  const auto bytes = [&](int first, std::int64_t stride) {
    return Tensor(memory.data() + first, DType::u8, {3}, {stride});
  };
  const auto load = [&](const Tensor& first, const Tensor& second) {
    ops::load_tensors(runtime,
                      {.path = file.native(), .tensors = {{first, 0}, {second, 5}}, .route = GetParam()});
  };
  EXPECT_TRUE(fails([&] { load(bytes(2, 1), bytes(0, 1)); }, ErrorCode::invalid_argument,
                    {"load_tensors", "tensors[0] overlaps tensors[1]"}));
  EXPECT_TRUE(fails([&] { load(bytes(0, 1), bytes(4, 0)); }, ErrorCode::invalid_argument,
                    {"load_tensors", "elements of tensors[1] overlap"}));
  EXPECT_EQ(memory.to_vector(), std::vector({'a', 'b', 'c', 'd', 'e', 'f'}));

  load(bytes(0, 2), bytes(1, 2));
  EXPECT_EQ(memory.to_vector(), std::vector({'0', '5', '1', '6', '2', '7'}));
}

std::string route_name(const testing::TestParamInfo<StorageRoute>& route) {
  return std::array{"Automatic", "Direct", "Buffered"}.at(route.index);
}

INSTANTIATE_TEST_SUITE_P(Routes, StorageTest,
                         testing::Values(StorageRoute::automatic, StorageRoute::direct,
                                         StorageRoute::buffered),
                         route_name);

}  // namespace
}  // namespace kiln::test

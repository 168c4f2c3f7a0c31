#include "harness/tensor_cores.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <deque>
#include <map>
#include <vector>

#include "harness/running.hpp"

namespace harness {
namespace {

constexpr unsigned depth = 16;

/// Holds some rows of an operand, each with the elements of one step of the sum.
template <std::size_t Rows>
using Matrix = std::array<std::array<float, depth>, Rows>;

float widen(unsigned bits, bool is_bf16) {
  if (is_bf16) {
    return std::bit_cast<float>(bits << 16U);
  }
  // An f16 is an f32 with a shorter exponent, whose bias is less by 112.
  const unsigned exponent_fill = (bits & 0x7c00U) == 0x7c00U ? 0x7f800000U : 0;
  return std::bit_cast<float>((bits & 0x8000U) << 16U | (bits & 0x7fffU) << 13U | exponent_fill) * 0x1p112F;
}

char* shared_at(unsigned address) {
  if (address - first_shared_address >= dynamic_shared().size()) {
    stop_kernel("gives a matrix instruction an address outside shared memory");
  }
  return &dynamic_shared()[address - first_shared_address];
}

unsigned shared_element(unsigned address) {
  std::uint16_t bits = 0;
  std::memcpy(&bits, shared_at(address), sizeof bits);
  return bits;
}

/// Puts the two elements of a lane's word into `matrix`, in the 8 x 8 block at `row` and `col`.
template <std::size_t Rows>
void unpack(Matrix<Rows>& matrix, unsigned lane, unsigned row, unsigned col, unsigned word, bool is_bf16) {
  for (unsigned half = 0; half < 2; ++half) {
    matrix[row + lane / 4][col + lane % 4 * 2 + half] = widen(word >> 16 * half & 0xffffU, is_bf16);
  }
}

void unpack_left(Matrix<16>& matrix, unsigned lane, const unsigned* words, bool is_bf16) {
  for (unsigned i = 0; i < 4; ++i) {
    unpack(matrix, lane, i % 2 * 8, i / 2 * 8, words[i], is_bf16);
  }
}

/// Adds the product of `a` and the transpose of `b` to a lane's sums of so many columns.
template <std::size_t Rows>
void add_product(float* sums, unsigned lane, unsigned cols, const Matrix<16>& a, const Matrix<Rows>& b) {
  for (unsigned i = 0; i < cols / 2; ++i) {
    const auto& row = a[lane / 4 + i / 2 % 2 * 8];
    const auto& col = b[i / 4 * 8 + lane % 4 * 2 + i % 2];
    float total = 0;
    for (unsigned k = 0; k < depth; ++k) {
      total += row[k] * col[k];
    }
    sums[i] += total;
  }
}

void multiply_tiles(bool is_bf16, float* sums, const unsigned* a, const unsigned* b) {
  struct Offer {
    bool is_bf16;
    float* sums;
    const unsigned* a;
    const unsigned* b;
  } offer{is_bf16, sums, a, b};

  meet_warp(&offer, [](const Offers& offers) {
    Matrix<16> left;
    Matrix<8> right;
    for (unsigned lane = 0; lane < warp_lanes; ++lane) {
      const Offer& it = *static_cast<Offer*>(offers[lane]);
      unpack_left(left, lane, it.a, it.is_bf16);
      unpack(right, lane, 0, 0, it.b[0], it.is_bf16);
      unpack(right, lane, 0, 8, it.b[1], it.is_bf16);
    }
    for (unsigned lane = 0; lane < warp_lanes; ++lane) {
      add_product(static_cast<Offer*>(offers[lane])->sums, lane, 8, left, right);
    }
  });
}

/// Returns a lane's word of the 8 x 8 matrix whose elements `element(row, col)` gives, or of its transpose.
template <class Element>
unsigned word_of(unsigned lane, bool transposed, Element element) {
  const auto half = [&](unsigned col) {
    return transposed ? element(col, lane / 4) : element(lane / 4, col);
  };
  return half(lane % 4 * 2) | half(lane % 4 * 2 + 1) << 16U;
}

void load_matrices(bool transposed, unsigned* words, unsigned address) {
  if (address % 16 != 0) {
    stop_kernel("loads a matrix whose row is not aligned");
  }
  struct Offer {
    bool transposed;
    unsigned* words;
    unsigned address;
  } offer{transposed, words, address};

  meet_warp(&offer, [](const Offers& offers) {
    for (unsigned lane = 0; lane < warp_lanes; ++lane) {
      const Offer& it = *static_cast<Offer*>(offers[lane]);
      for (unsigned matrix = 0; matrix < 4; ++matrix) {
        it.words[matrix] = word_of(lane, it.transposed, [&](unsigned row, unsigned col) {
          return shared_element(static_cast<Offer*>(offers[8 * matrix + row])->address + 2 * col);
        });
      }
    }
  });
}

void store_transposed_matrices(const unsigned* words, unsigned address) {
  if (address % 16 != 0) {
    stop_kernel("stores a matrix whose row is not aligned");
  }
  struct Offer {
    const unsigned* words;
    unsigned address;
  } offer{words, address};

  meet_warp(&offer, [](const Offers& offers) {
    for (unsigned lane = 0; lane < warp_lanes; ++lane) {
      for (unsigned i = 0; i < 8; ++i) {
        const auto bits =
            static_cast<std::uint16_t>(static_cast<Offer*>(offers[lane])->words[i / 2] >> i % 2 * 16);
        const unsigned row = static_cast<Offer*>(offers[i / 2 * 8 + lane % 4 * 2 + i % 2])->address;
        std::memcpy(shared_at(row + lane / 4 * 2), &bits, sizeof bits);
      }
    }
  });
}

unsigned transpose_matrix(unsigned word) {
  struct Offer {
    unsigned given;
    unsigned received;
  } offer{word, 0};

  meet_warp(&offer, [](const Offers& offers) {
    for (unsigned lane = 0; lane < warp_lanes; ++lane) {
      static_cast<Offer*>(offers[lane])->received = word_of(lane, true, [&](unsigned row, unsigned col) {
        return static_cast<Offer*>(offers[4 * row + col / 2])->given >> col % 2 * 16 & 0xffffU;
      });
    }
  });
  return offer.received;
}

/// Reads `rows` rows from `first_row` on of the operand that a descriptor with the 128-byte swizzle names.
template <std::size_t Rows>
void read_operand(Matrix<Rows>& matrix, std::uint64_t descriptor, bool transposed, unsigned first_row,
                  unsigned rows, bool is_bf16) {
  if (descriptor >> 62U != 1) {
    stop_kernel("uses a swizzle that the harness does not model");
  }
  const auto field = [&](unsigned bit) { return static_cast<unsigned>(descriptor >> bit & 0x3fffU) * 16; };
  const unsigned start = field(0);
  const unsigned leading = field(16);
  const unsigned stride = field(32);

  for (unsigned row = first_row; row < first_row + rows; ++row) {
    for (unsigned k = 0; k < depth; ++k) {
      const unsigned address =
          start + (transposed ? row / 64 * leading + row % 64 * 2 + k / 8 * stride + k % 8 * 128
                              : row / 8 * stride + row % 8 * 128 + k * 2);
      matrix[row - first_row][k] = widen(shared_element(address ^ (address >> 3U & 0x70U)), is_bf16);
    }
  }
}

/// Holds the products that one thread has started.
struct ProductQueue {
  struct Entry {
    Product product;
    int group;
  };

  std::deque<Entry> entries;
  std::map<float*, std::vector<float>> sums;  ///< the true values of the registers that hold NaN meanwhile
  int closed_groups = 0;
  int pending_groups = 0;
  unsigned warp = 0;  ///< within the warpgroup

  [[nodiscard]] bool has_due() const {
    return !entries.empty() && entries.front().group < closed_groups - pending_groups;
  }

  [[nodiscard]] const Product& front() const { return entries.front().product; }

  /// Removes the first product. If no other uses its sums, the registers get their values.
  void pop() {
    float* const registers = front().sums;
    entries.pop_front();
    if (std::ranges::none_of(entries, [&](const Entry& it) { return it.product.sums == registers; })) {
      std::ranges::copy(sums.extract(registers).mapped(), registers);
    }
  }
};

ProductQueue& own_queue() {
  static std::array<std::array<ProductQueue, 1024>, 2> queues;
  return queues.at(block_rank()).at(thread_rank());
}

void start_product(const Product& product) {
  ProductQueue& queue = own_queue();
  queue.sums.try_emplace(product.sums, product.sums, product.sums + product.cols / 2);
  std::fill_n(product.sums, product.cols / 2, NAN);
  queue.entries.push_back({product, queue.closed_groups});
}

void close_product_group() {
  ++own_queue().closed_groups;
}

/// Does the first product in the queues of a warp's lanes.
void complete_product(const Offers& offers) {
  const auto queue_of = [&](unsigned lane) -> ProductQueue& {
    return *static_cast<ProductQueue*>(offers[lane]);
  };
  const Product first = queue_of(0).front();
  const auto cols = static_cast<unsigned>(first.cols);

  Matrix<16> a;
  Matrix<256> b;
  read_operand(b, first.b, first.transposes_b, 0, cols, first.is_bf16);
  if (first.a_words == nullptr) {
    read_operand(a, first.a, first.transposes_a, 16 * queue_of(0).warp, 16, first.is_bf16);
  }
  for (unsigned lane = 0; first.a_words != nullptr && lane < warp_lanes; ++lane) {
    unpack_left(a, lane, queue_of(lane).front().a_words, first.is_bf16);
  }

  for (unsigned lane = 0; lane < warp_lanes; ++lane) {
    ProductQueue& queue = queue_of(lane);
    std::vector<float>& sums = queue.sums.at(queue.front().sums);
    if (!first.adds) {
      std::ranges::fill(sums, 0);
    }
    add_product(sums.data(), lane, cols, a, b);
    queue.pop();
  }
}

void await_products(int pending_groups) {
  ProductQueue& queue = own_queue();
  queue.pending_groups = pending_groups;
  queue.warp = thread_rank() / warp_lanes % 4;
  meet_warp(&queue, [](const Offers& offers) {
    while (static_cast<ProductQueue*>(offers.front())->has_due()) {
      complete_product(offers);
    }
  });
}

}  // namespace

const TensorCores tensor_cores = {multiply_tiles,   load_matrices, store_transposed_matrices,
                                  transpose_matrix, start_product, close_product_group,
                                  await_products};

}  // namespace harness

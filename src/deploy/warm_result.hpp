#pragma once

#include <exception>
#include <utility>

#include <kiln/error.hpp>
#include <kiln/warm.hpp>

namespace kiln::deploy {

/// `exception` must hold `error`.
inline void set_failure(WarmResult& result, const Error& error, std::exception_ptr exception) {
  result.outcome = error.code() == ErrorCode::shut_down ? WarmOutcome::missing : WarmOutcome::failed;
  result.binary = nullptr;
  result.kernels.clear();
  result.is_fetched = false;
  result.error = error.what();
  result.exception = std::move(exception);
}

}  // namespace kiln::deploy

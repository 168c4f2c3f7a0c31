#include "jit/fetched_objects.hpp"

#include <chrono>
#include <utility>

#include "remote/object.hpp"

namespace kiln::detail {

std::optional<Fetched> examine(std::string_view object, const Wanted& wanted, const remote::Keyring& keyring,
                               Objection& objection) {
  const auto refuse = [&](std::string reason, bool is_rejection) {
    objection = {std::move(reason), is_rejection};
    return std::nullopt;
  };
  if (auto reason = remote::why_rejected(object, wanted.inputs.request(), keyring)) {
    return refuse(std::move(*reason), true);
  }

  const remote::Object fields = remote::read_object(object).value_or(remote::Object());
  if (wanted.lookup == Lookup::signable && !keyring.is_own(fields.public_key)) {
    return refuse("a push passes on only what its own key has signed", false);
  }
  const auto target = compile::Target::named(fields.target);
  const auto nvrtc = compile::Compiler::version_in(fields.compiler);
  std::optional<BinaryRecord> record = decode_record(fields.payload);
  if (!target || !nvrtc || !record) {
    return refuse("this version of kiln cannot read it", true);
  }

  const CacheLocation location{
      nullptr, {std::string(fields.target), std::string(fields.compiler)}, *target, *nvrtc, true};
  if (const std::vector<std::string> reasons = reasons_to_skip(location, wanted.gpu_target);
      !reasons.empty()) {
    return refuse(reasons.front(), !runs_on(*target, wanted.gpu_target.gpu));
  }
  if (wanted.lookup == Lookup::signable && location.directory != wanted.gpu_target.own_directory()) {
    return refuse("a push passes on only what its own compiler has made", false);
  }
  if (auto reason = why_stale(record->dependencies, location, wanted.inputs, wanted.gpu_target)) {
    return refuse(std::move(*reason), false);
  }

  const std::chrono::duration<double, std::micro> compile_time(
      static_cast<double>(record->note.compile_microseconds));
  return Fetched{
      {std::make_shared<const compile::Compiled>(compile::Compiled{std::move(record->binary)}), *target},
      std::string(object),
      compile_time};
}

std::string seal(const BinaryRecord& record, const GpuTarget& gpu_target, const remote::SecretKey& key) {
  const cache::TargetDirectory directory = gpu_target.own_directory();
  const std::string payload =
      encode_record(record.provenance, record.dependencies, record.binary, record.note);
  return remote::seal({record.note.request, directory.target, directory.compiler, payload}, key);
}

}  // namespace kiln::detail

#include <algorithm>
#include <cmath>

#include "formats/base/error.h"
#include "formats/base/paths.h"
#include "formats/base/text_file.h"
#include "formats/weights/codec.h"
#include "formats/weights/encoding.h"
#include "tools/cli/engine_options.h"
#include "tools/hub/record.h"

namespace lacuna {
namespace {

constexpr size_t kRun = 4096;

void check_finite(const Tensor& tensor) {
  std::array<float, kRun> weights{};
  for (size_t row = 0; row < tensor.rows; ++row) {
    for (size_t col = 0; col < tensor.cols; col += kRun) {
      const size_t count = std::min(kRun, tensor.cols - col);
      decode(tensor, row, col, count, weights.data());
      for (size_t i = 0; i < count; ++i) {
        if (std::isfinite(weights[i])) continue;
        fail(ErrorKind::numeric, "weight ", uint64_t{row} * tensor.cols + col + i,
             " is not finite: NaN or infinity");
      }
    }
  }
}

void check_flat_masks(const Tensor& tensor) {
  const auto [n, m] = tensor.encoding.pattern;
  const size_t size = tensor.rows * tensor.cols;
  std::array<float, kMaxGroupWidth> values{};
  for (size_t group = 0; group * m < size; ++group) {
    const size_t count = std::min<size_t>(m, size - group * m);
    decode_stored(tensor, group * m, count, values.data());
    const uint32_t mask = tensor.masks == nullptr ? UINT32_MAX : flat_mask(tensor, group);
    uint32_t kept = 0;
    for (size_t bit = 0; bit < count; ++bit) {
      const bool is_kept = ((mask >> bit) & 1) != 0;
      if (!is_kept && values[bit] != 0) {
        fail(ErrorKind::malformed, "weight ", group * m + bit,
             " is not zero, but its mask bit is cleared; Lacuna skips such weights");
      }
      kept += is_kept && (tensor.masks != nullptr || values[bit] != 0) ? 1U : 0U;
    }
    if (kept > n) {
      fail(ErrorKind::malformed, "the mask of group ", group, " keeps ", kept,
           " weights, but the pattern is ", pattern_name(tensor.encoding.pattern));
    }
  }
}

void check_tensor(const StoredTensor& stored, ThreadPool& pool) {
  const ReadyTensor ready(stored.tensor, stored.make, pool);
  const Tensor& tensor = ready.view();
  const uint32_t m = tensor.encoding.pattern.m;
  stored.verify();
  check_finite(tensor);
  if (tensor.encoding.layout == Layout::compact) check_compact_masks(tensor);
  if (tensor.encoding.layout == Layout::flat && m != 0 && m <= kMaxGroupWidth) {
    check_flat_masks(tensor);
  }
}

/// Merging finds a weight that is not finite.
void check_adapter(const ModelFiles& files, const ModelArguments& model, ThreadPool& pool) {
  const Checkpoint merged =
      load_checkpoint(open_files(files), {.config = to_optional_path(model.config)});
  for (const ModelTensor& one : merged.tensors) {
    if (one.make) make_bands(one.tensor, one.make, pool, [](Bytes /*band*/) {});
  }
}

/// GGUF has no checksums, but a download that reserved its room and stopped leaves zeros.
void warn_of_holes(const Source& source) {
  constexpr ptrdiff_t kHoleBytes = 1 << 20;
  for (const MappedFile& file : source.archive.files) {
    const Bytes bytes = file.bytes();
    if (std::search_n(bytes.begin(), bytes.end(), kHoleBytes, 0) == bytes.end()) continue;
    return warn(concat(source.name, " has a megabyte or more of zeros; is its download complete?"));
  }
}

/// A model may lack these, or use what Lacuna lacks, and still be sound.
void check_text_files(const Source& source, const ModelArguments& model) {
  try {
    const TextFiles files = text_files_of(source, model);
    if (!files.tokenizer.empty()) std::ignore = TextCodec(files).chat_template();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported) throw;
  }
}

}  // namespace

void verify(const ModelArguments& model) {
  constexpr size_t kMostShown = 20;
  const ModelFiles files = find_model(model, Use::verification);
  const std::filesystem::path& path = files.path;
  const Source source = open_files(files);
  ThreadPool pool(static_cast<size_t>(model.threads));
  const Archive& archive = source.archive;
  for (const MappedFile& file : archive.files) file.expect_full_read();
  size_t faults = 0;
  std::string report;
  const auto check = [&](const std::string& subject, const auto& action) {
    try {
      action();
    } catch (const Error& error) {
      if (++faults <= kMostShown) report += concat("\n  ", subject, error.what());
    }
  };
  if (path.extension() != ".tb") check("", [&] { settle_spec(source, load_options(model)); });
  check("", [&] { check_text_files(source, model); });
  ProgressBar progress("Verifying", static_cast<double>(archive.tensors.size()));
  for (const StoredTensor& stored : archive.tensors) {
    check(concat("tensor ", quote(stored.name), ": "), [&] { check_tensor(stored, pool); });
    progress.advance(1);
  }
  if (archive.tokenizer && model.tokenizer) {
    check("the tokenizer: ", [&] { archive.tokenizer->verify(); });
  }
  if (source.adapter) check("", [&] { check_adapter(files, model, pool); });
  if (archive.container == Container::gguf) {
    warn_of_holes(source);
    check("", [&] { discard_damaged_copy(path, warn); });
  }
  if (is_folder(path)) check("", [&] { expect_as_downloaded(path); });
  if (faults != 0) {
    fail(ErrorKind::malformed, source.name, " has ", faults,
         faults == 1 ? " fault:" : " faults:", report, faults > kMostShown ? "\n  and more" : "");
  }
  if (std::ranges::any_of(archive.tensors, &StoredTensor::mask_set_aside)) {
    warn("some masks have the wrong size and are set aside; the zeros in the weights count");
  }
  print(concat(source.name, ": OK, ", archive.tensors.size(), " tensors",
               source.adapter ? ", and the adapter\n" : "\n"));
}

}  // namespace lacuna

// The prompt cache on disk. It has a file for each page of a kept prompt, so prompts that begin
// alike share their first files. A model with windows or recurrent layers has one more file, its
// *ending*, with what those hold at the end of the kept part. docs/long-prompts.md has the rules.
#pragma once

#include "engine/cache/prompt_writer.h"
#include "engine/cache/sequence.h"
#include "engine/runtime/backend.h"

namespace lacuna {

/// What is kept of a prompt, in the order of the C API's numbers.
enum class KeptPrompts { system, all, off };

struct PromptCacheOptions {
  std::filesystem::path folder = {};  ///< Without one, nothing is kept.
  KeptPrompts kept = KeptPrompts::system;
  uint64_t limit = 0;  ///< As PromptWriter takes it.
};

/// A prompt, and the places where an entry may end. So what it finds tells a client no more than
/// the scheduler's own cache does.
struct MarkedPrompt {
  Tokens tokens;  ///< Those that may come from a cache.
  std::string_view salt;
  size_t system_end;
  std::vector<size_t> message_ends;  ///< The last few, in their order.
};

class PromptCache {
 public:
  /// A shorter start is read about as soon as the model's checksum is.
  static constexpr size_t kFewestTokens = 256;

  /// `identify` tells all that the cache's bits depend on, beside the tokens. It may take a while,
  /// so it is called when a prompt first needs it.
  PromptCache(PromptCacheOptions options, std::function<std::string()> identify, Backend& backend,
              Warn warn);

  /// Gives the sequence the longest kept start of the prompt, if that is longer than what it has
  /// cached of it. A file that is not right is passed over.
  void load(Sequence& sequence, const MarkedPrompt& prompt);

  /// The counts of tokens at which `keep` is due, in their order.
  [[nodiscard]] std::vector<size_t> kept_ends(const MarkedPrompt& prompt) const;
  /// Keeps the sequence's first `end` tokens, if it can go on from there. The first `reused` were
  /// not just computed. Like `load`, it does nothing if memory is short.
  void keep(const Sequence& sequence, size_t end, std::string_view salt, size_t reused);

  /// It holds the pages that it has yet to write.
  [[nodiscard]] PromptWriter& writer() { return writer_; }

 private:
  struct PageId {
    size_t table;
    size_t index;
  };
  /// What one file holds.
  struct Entry {
    size_t end;  ///< In tokens.
    std::vector<PageId> pages;
    size_t state_bytes;
    PromptFile file;
  };

  /// The page of the layers without a window that ends with these tokens, or else their ending.
  /// Nothing if the model has no such file.
  std::optional<Entry> entry_of(const Computed& model, Tokens tokens, std::string_view salt,
                                bool is_ending);
  /// All the files of a kept start, from the page `first_page` on.
  std::vector<Entry> entries_of(const Computed& model, Tokens tokens, std::string_view salt,
                                size_t first_page);
  /// 0 if none is kept.
  size_t find_longest(const Computed& cached, const MarkedPrompt& prompt);
  void load_longest(Sequence& sequence, const MarkedPrompt& prompt);
  std::vector<PromptWriter::Item> items_of(const Sequence& sequence, size_t end,
                                           std::string_view salt, size_t reused);
  void write_pages(const Computed& computed, std::span<const PageId> pages, size_t state_bytes,
                   const std::function<void(Bytes)>& put) const;

  PromptCacheOptions options_;
  std::function<std::string()> identify_;
  std::string identity_;
  Backend& backend_;
  PromptWriter writer_;
};

}  // namespace lacuna

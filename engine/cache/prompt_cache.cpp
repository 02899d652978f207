#include "engine/cache/prompt_cache.h"

#include <algorithm>
#include <atomic>

#include "engine/cache/stored_segment.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

/// A page is not worth reading for fewer tokens.
constexpr size_t kLeastGain = 16;

}  // namespace

PromptCache::PromptCache(PromptCacheOptions options, std::function<std::string()> identify,
                         Backend& backend, Warn warn)
    : options_(std::move(options)),
      identify_(std::move(identify)),
      backend_(backend),
      writer_(options_.folder, options_.limit, std::move(warn)) {}

std::optional<PromptCache::Entry> PromptCache::entry_of(const Computed& model, Tokens tokens,
                                                        std::string_view salt, bool is_ending) {
  const size_t last = (tokens.size() - 1) / kSegmentPositions;
  const size_t state_bytes = is_ending ? model.state.bytes() : 0;
  std::vector<PageId> pages;
  uint64_t bytes = state_bytes;
  for (size_t table = 0; table < model.cache.tables().size(); ++table) {
    const KvCache::PageTable& own = model.cache.tables()[table];
    if ((own.window != 0) != is_ending) continue;
    for (size_t index = is_ending ? own.first_page_seen(tokens.size()) : last; index <= last;
         ++index) {
      pages.push_back({table, index});
      bytes += own.page_bytes;
    }
  }
  if (bytes == 0) return std::nullopt;
  if (identity_.empty()) identity_ = identify_();
  std::string facts = concat("Lacuna's prompt cache\n", identity_, '\n', salt.size(), ' ', salt,
                             is_ending ? "\nending " : "\npage ", tokens.size(), '\n');
  const Bytes token_bytes(reinterpret_cast<const uint8_t*>(tokens.data()), tokens.size_bytes());
  return Entry{tokens.size(),
               std::move(pages),
               state_bytes,
               {options_.folder, std::move(facts), token_bytes, bytes}};
}

std::vector<PromptCache::Entry> PromptCache::entries_of(const Computed& model, Tokens tokens,
                                                        std::string_view salt, size_t first_page) {
  std::vector<Entry> entries;
  const auto add = [&](size_t end, bool is_ending) {
    std::optional<Entry> entry = entry_of(model, tokens.first(end), salt, is_ending);
    if (entry) entries.push_back(std::move(*entry));
  };
  for (size_t at = first_page * kSegmentPositions; at < tokens.size(); at += kSegmentPositions) {
    add(std::min(at + kSegmentPositions, tokens.size()), false);
  }
  add(tokens.size(), true);
  return entries;
}

size_t PromptCache::find_longest(const Computed& cached, const MarkedPrompt& prompt) {
  const size_t limit = options_.kept == KeptPrompts::all ? prompt.tokens.size() : prompt.system_end;
  const size_t least = std::max(kFewestTokens, cached.count + kLeastGain);
  if (limit < least) return 0;
  const auto has = [&](size_t end, bool is_ending) {
    const std::optional<Entry> entry =
        entry_of(cached, prompt.tokens.first(end), prompt.salt, is_ending);
    return !entry || entry->file.exists();
  };
  std::vector<size_t> ends = prompt.message_ends;
  ends.push_back(prompt.system_end);
  size_t pages_end = cached.count / kSegmentPositions * kSegmentPositions;
  while (pages_end + kSegmentPositions <= limit && has(pages_end + kSegmentPositions, false)) {
    ends.push_back(pages_end += kSegmentPositions);
  }
  std::ranges::sort(ends, std::greater());
  const auto found = std::ranges::find_if(ends, [&](size_t end) {
    return end >= least && end <= limit && end < pages_end + kSegmentPositions && has(end, false) &&
           has(end, true);
  });
  return found == ends.end() ? 0 : *found;
}

void PromptCache::load(Sequence& sequence, const MarkedPrompt& prompt) {
  unless_out_of_memory([&] { load_longest(sequence, prompt); }, [] {});
}

void PromptCache::load_longest(Sequence& sequence, const MarkedPrompt& prompt) {
  const size_t end = find_longest(sequence.computed(), prompt);
  if (end == 0) return;
  Computed loaded = sequence.computed();
  const std::vector<Entry> entries =
      entries_of(loaded, prompt.tokens.first(end), prompt.salt, loaded.count / kSegmentPositions);
  loaded.cache.drop_windows();
  loaded.state.renew(end, {});
  std::vector<std::vector<std::span<uint8_t>>> targets;
  for (const Entry& entry : entries) {
    std::vector<std::span<uint8_t>>& own = targets.emplace_back();
    for (const auto [table, index] : entry.pages)
      own.push_back(loaded.cache.renew_page(table, index));
    if (entry.state_bytes == 0) continue;
    own.emplace_back(reinterpret_cast<uint8_t*>(loaded.state.current()), entry.state_bytes);
  }
  std::atomic<bool> is_right = true;
  const std::lock_guard turn(backend_.turn);
  backend_.pool.for_each(entries.size(), [&](size_t index) {
    if (is_right && !entries[index].file.read(targets[index])) is_right = false;
  });
  if (!is_right) return;
  loaded.resume_at(end);
  sequence.adopt(prompt.tokens, std::move(loaded));
}

std::vector<size_t> PromptCache::kept_ends(const MarkedPrompt& prompt) const {
  std::vector<size_t> ends;
  if (prompt.system_end >= kFewestTokens) ends.push_back(prompt.system_end);
  if (options_.kept != KeptPrompts::all) return ends;
  const size_t last = std::max(prompt.tokens.size() / kSegmentPositions * kSegmentPositions,
                               prompt.message_ends.empty() ? 0 : prompt.message_ends.back());
  if (last >= std::max(kFewestTokens, prompt.system_end + kLeastGain)) ends.push_back(last);
  return ends;
}

void PromptCache::keep(const Sequence& sequence, size_t end, std::string_view salt, size_t reused) {
  if (sequence.computed().is_restored || sequence.reusable(end) != end) return;
  unless_out_of_memory([&] { writer_.write(items_of(sequence, end, salt, reused)); }, [] {});
}

std::vector<PromptWriter::Item> PromptCache::items_of(const Sequence& sequence, size_t end,
                                                      std::string_view salt, size_t reused) {
  struct Kept {
    Computed computed;
    std::vector<Token> tokens;
  };
  const Tokens tokens = sequence.tokens().first(end);
  const auto kept =
      std::make_shared<Kept>(Kept{sequence.computed(), {tokens.begin(), tokens.end()}});
  kept->computed.rewind(end);
  kept->computed.state.forget_snapshots();
  std::vector<PromptWriter::Item> items;
  for (Entry& entry : entries_of(kept->computed, kept->tokens, salt, 0)) {
    ByteStream pages = [this, kept, pages = std::move(entry.pages),
                        state_bytes = entry.state_bytes](const auto& put) {
      write_pages(kept->computed, pages, state_bytes, put);
    };
    items.push_back({std::move(entry.file), std::move(pages), entry.end > reused});
  }
  return items;
}

void PromptCache::write_pages(const Computed& computed, std::span<const PageId> pages,
                              size_t state_bytes, const std::function<void(Bytes)>& put) const {
  std::vector<uint8_t> segment;
  for (const auto [table, index] : pages) {
    for (size_t number = 0; number < computed.cache.layer_count(); ++number) {
      const LayerCache layer = computed.cache.layer(number);
      for (size_t head = 0; layer.table == table && head < layer.heads; ++head) {
        const uint8_t* bytes = layer.segment(head, index);
        segment.assign(bytes, bytes + segment_bytes(layer.shape));
        blank_other_positions(backend_.kernels, layer.shape_of(head), segment.data(), 0,
                              computed.count - index * kSegmentPositions);
        put(segment);
      }
    }
  }
  put({reinterpret_cast<const uint8_t*>(computed.state.current()), state_bytes});
}

}  // namespace lacuna

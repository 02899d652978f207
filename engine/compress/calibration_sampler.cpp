#include "engine/compress/calibration_sampler.h"

#include <algorithm>

namespace lacuna {
namespace {

constexpr size_t kLongestQuestion = 64;
/// Enough for 10 chunks of a 1.7B model.
constexpr uint64_t kCacheBytes = uint64_t{1} << 30;

InstanceOptions with_many_sequences(const ModelSpec& spec, InstanceOptions options, size_t chunks) {
  options.sequences = CalibrationSampler::most_at_once(spec, options, chunks);
  return options;
}

}  // namespace

size_t CalibrationSampler::most_at_once(const ModelSpec& spec, const InstanceOptions& options,
                                        size_t most_chunks) {
  PagePool pages;
  const KvCache one(Decoder(spec).needs.cache.layers,
                    {KvType::fp16, options.context, Runner::kMaxRows}, pages);
  const uint64_t affordable =
      std::min<uint64_t>(kCacheBytes / std::max<uint64_t>(one.most_bytes(), 1), kMaxSequences);
  return std::max<size_t>(std::min(most_chunks, static_cast<size_t>(affordable)), 1);
}

struct CalibrationSampler::Sample {
  std::vector<Token>& tokens;
  std::mt19937_64 random;
  std::vector<ChatMessage> messages = {};
  bool is_done = false;
};

CalibrationSampler::CalibrationSampler(const LoadedModel& model, const TextCodec* codec,
                                       const InstanceOptions& options, size_t most_chunks,
                                       uint64_t seed, Style style)
    : codec_(codec),
      style_(style),
      instance_(model, with_many_sequences(model.spec(), options, most_chunks)),
      seeds_(seed) {}

std::vector<Token> CalibrationSampler::continue_text(std::vector<Token> start) {
  Sample sample{start, std::mt19937_64(seeds_())};
  start_text(sample);
  while (scheduler_.unfinished() != 0) scheduler_.step();
  return start;
}

void CalibrationSampler::fill(Chunks& chunks, size_t count, Progress& progress) {
  const bool has_chats = style_.chat_every != 0 && can_converse();
  const size_t first = chunks.size();
  chunks.resize(count);
  std::list<Sample> samples;
  size_t reported = 0;
  size_t finished = 0;
  for (size_t next = first; next < count || scheduler_.unfinished() != 0;) {
    for (; next < count && scheduler_.unfinished() < instance_.capacity().sequences; ++next) {
      Sample& sample = samples.emplace_back(Sample{chunks[next], std::mt19937_64(seeds_())});
      // Conversations alone would be too much alike.
      if (has_chats && next % style_.chat_every == 0) {
        start_turn(sample);
      } else {
        start_text(sample);
      }
    }
    scheduler_.step();
    for (; !samples.empty() && samples.front().is_done; samples.pop_front()) finished += length_;
    size_t written = finished;
    for (const Sample& sample : samples) written += sample.tokens.size();
    if (written <= reported) continue;
    progress.advance(static_cast<double>(written - std::exchange(reported, written)) /
                     static_cast<double>(length_));
  }
}

bool CalibrationSampler::can_converse() const {
  try {
    return codec_ != nullptr && open_user_turn({}).size() < length_ / 2;
  } catch (const Error&) {
    return false;
  }
}

/// The template, up to where the user's words would begin.
std::vector<Token> CalibrationSampler::open_user_turn(std::vector<ChatMessage> messages) const {
  messages.push_back({"user", "\x01"});
  const MarkedText text = codec_->chat_template().render(messages, {ChatEnding::closed});
  std::vector<Token> tokens =
      codec_->tokenizer().encode_bare(text.part(0, text.text().rfind('\x01')));
  if (tokens.empty()) fail(ErrorKind::unsupported, "the chat template marks no user's turn");
  return tokens;
}

void CalibrationSampler::start_text(Sample& sample) {
  const size_t vocabulary = pickable_tokens(codec_, instance_.model().spec().vocabulary);
  if (sample.tokens.empty() && codec_ != nullptr)
    sample.tokens = codec_->tokenizer().encode("", {});
  if (sample.tokens.empty())
    sample.tokens.push_back(static_cast<Token>(sample.random() % vocabulary));
  write(sample, length_, false, [&sample] { sample.is_done = true; });
}

void CalibrationSampler::start_turn(Sample& sample) {
  const bool is_user = sample.messages.size() % 2 == 0;
  sample.tokens = is_user ? open_user_turn(sample.messages) : codec_->encode_chat(sample.messages);
  const size_t start = sample.tokens.size();
  write(sample, is_user ? start + kLongestQuestion : length_, true,
        [this, &sample, is_user, start] {
          if (sample.tokens.size() >= length_ || sample.messages.size() > length_) {
            sample.is_done = true;
            return sample.tokens.resize(length_);
          }
          sample.messages.push_back(
              {is_user ? "user" : "assistant",
               codec_->tokenizer().decode(Tokens(sample.tokens).subspan(start))});
          start_turn(sample);
        });
}

/// Extends the sample to at most `limit` tokens, and calls `then` once that is done.
void CalibrationSampler::write(Sample& sample, size_t limit, bool stops,
                               std::function<void()> then) {
  limit = std::min(limit, length_);
  if (sample.tokens.size() >= limit) return then();
  const SamplerSettings sampler{.temperature = style_.temperature, .seed = sample.random()};
  scheduler_.submit({.prompt = sample.tokens,
                     .codec = codec_,
                     .max_tokens = limit - sample.tokens.size(),
                     .sampler = sampler,
                     .ignores_stop_tokens = !stops,
                     .on_piece =
                         [&sample](const GeneratedPiece& piece) {
                           if (piece.token != kNoToken) sample.tokens.push_back(piece.token);
                           return true;
                         },
                     .on_end =
                         [then = std::move(then)](const GenerationReport& report) {
                           if (report.failure) std::rethrow_exception(report.failure);
                           then();
                         }});
}

}  // namespace lacuna

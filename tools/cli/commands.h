// The commands, and what the command line tells them. Each throws if it fails.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include <lacuna/lacuna.hpp>

#include "formats/weights/kv_types.h"
#include "tools/server/server.h"

namespace lacuna {

using OptionalText = std::optional<std::string>;

struct ModelArguments {
  std::string name;
  int threads = 0;
  int context = 0;
  std::string isa = "auto";
  std::optional<KvType> cache_type = std::nullopt;  ///< None is auto.
  OptionalText tokenizer = std::nullopt;
  OptionalText config = std::nullopt;
  OptionalText adapter = std::nullopt;
  size_t decode_threads = 0;
  OptionalText draft = std::nullopt;
  uint64_t memory = 0;
  size_t prompt_cache = LACUNA_PROMPT_CACHE_SYSTEM;
  uint64_t prompt_cache_bytes = 0;
};

/// With neither, the text is on stdin.
struct TextArguments {
  OptionalText prompt;
  OptionalText file;
};

/// What is unset is left to the model's defaults.
struct SamplingArguments {
  std::optional<int32_t> max_tokens, top_k;
  std::optional<float> temperature, top_p, min_p, repetition_penalty;
  uint64_t seed = LACUNA_RANDOM_SEED;
  std::vector<std::string> stop_strings;
  bool forbids_speculation = false;
  bool wants_exact_logits = false;
};

/// What an answer is held to.
struct ConstraintArguments {
  OptionalText schema_file;
  OptionalText grammar_file;
  bool forbids_thinking = false;
  std::optional<int32_t> thinking_budget;
};

struct RunArguments {
  ModelArguments model;
  OptionalText question;
  TextArguments text;
  SamplingArguments sampling;
  ConstraintArguments constraint;
  bool gives_advice = true;  ///< On the flags of `lacuna run`, which tb-run lacks.
  bool is_chat = false;
  OptionalText system;
};
void run(const RunArguments& arguments);
void run_with(const Model& model, const RunArguments& arguments);
void chat(const RunArguments& arguments);

struct ServeArguments {
  std::vector<std::string> models;  ///< Each is [NAME=]MODEL.
  ModelArguments model;             ///< The options for them.
  SamplingArguments sampling;
  std::optional<std::chrono::duration<double>> keep_alive;
  ServerOptions server;
  OptionalText api_key;
  size_t parallel = 4;
};
void serve(const ServeArguments& arguments);

void pull_model(const std::string& name);
void locate(const ModelArguments& model, bool as_json);
void list_models(bool as_json);
void remove_models(const std::vector<std::string>& names);

void inspect(const ModelArguments& model, bool as_json);
void verify(const ModelArguments& model);
void tokenize(const ModelArguments& model, const TextArguments& text);

struct LogitsArguments {
  ModelArguments model;
  std::vector<lacuna_token> tokens;
  std::string output;
  bool is_stepwise = false;
  bool is_forced = false;
};
void write_logits(const LogitsArguments& arguments);

struct EvalArguments {
  ModelArguments model;
  std::string text;
  OptionalText reference;
  size_t chunks = SIZE_MAX;
};
void eval(const EvalArguments& arguments, bool as_json);

struct BenchArguments {
  ModelArguments model;
  int prefill = 512;
  int decode = 128;
  int depth = 0;
  int repetitions = 5;
  size_t sequences = 1;
  bool wants_exact_logits = false;
  bool samples = true;
};
void bench(const BenchArguments& arguments, bool as_json);
void report(const BenchArguments& arguments);
void describe_cpu(const ModelArguments& model, bool as_json);

struct MockArguments {
  size_t hidden = 256;
  size_t intermediate = 1024;
  size_t layers = 2;
  size_t vocabulary = 100;
  size_t context = 64;
  std::string folder;
};
void run_mock(RunArguments arguments, const MockArguments& mock);

}  // namespace lacuna

// CLI11 is slow to compile, so only main.cpp includes this.
#pragma once

#include <CLI/CLI.hpp>

#include <charconv>

#include "formats/base/error.h"
#include "kernels/tiers.h"
#include "tools/cli/commands.h"
#include "tools/cli/convert.h"

namespace lacuna {

constexpr const char* kModelHelp =
    "A .tbm or GGUF file, a model's folder, or a hub name: owner/name[:TYPE], "
    "owner/name:Q4_K_M or owner/name/FILE.gguf; or a name in Ollama's store";

/// Stricter than CLI11, which reads 010 as octal and lets NaN through a range.
template <class T>
T parse_number(const std::string& name, const std::string& text, T lowest, T highest) {
  T value{};
  bool is_number = false;
  if constexpr (std::is_floating_point_v<T>) {
    const std::optional<double> number = number_of(text);
    is_number = number.has_value();
    value = static_cast<T>(number.value_or(0));
  } else {
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, value);
    is_number = error == std::errc() && stop == end;
  }
  if (!is_number || value < lowest || value > highest) {
    throw CLI::ValidationError(
        name, concat("expected a number from ", lowest, " to ", highest, ", found ", quote(text)));
  }
  return value;
}

template <class Action>
void as_usage(const char* subject, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    throw CLI::ValidationError(subject, error.what());
  }
}

/// What the commands leave with the command line that holds them.
struct CommandRegistry {
  std::function<void()> action;  ///< Of the command that was named.
  std::map<const CLI::Option*, std::vector<std::string>> choices;
};

/// Adds options to one command, singly or in the groups that several commands share.
class Command {
 public:
  Command(CLI::App& app, CommandRegistry& registry) : app_(app), registry_(registry) {}
  Command(CLI::App& parent, const char* name, const char* help, std::function<void()> action,
          CommandRegistry& registry)
      : Command(*parent.add_subcommand(name, help), registry) {
    app_.footer("");  // It would inherit the program's.
    app_.callback([&registry, action = std::move(action)] { registry.action = action; });
  }

  [[nodiscard]] CLI::App& app() const { return app_; }

  CLI::Option* value(const std::string& name, const char* kind, const std::string& help,
                     const std::function<void(const std::string&)>& use) const {
    return app_.add_option_function<std::string>(name, use, help)->type_name(kind);
  }

  template <class Text>
  CLI::Option* text(const std::string& name, const char* kind, Text& target,
                    const std::string& help) const {
    return value(name, kind, help, [&target](const std::string& given) { target = given; });
  }

  /// `T` is needed for a target that is optional.
  template <class T = void, class Target,
            class Number = std::conditional_t<std::is_void_v<T>, Target, T>>
  CLI::Option* number(const std::string& name, Target& target, std::type_identity_t<Number> lowest,
                      std::type_identity_t<Number> highest, const std::string& help) const {
    return value(name, "N", help, [=, &target](const std::string& given) {
      target = parse_number(name, given, lowest, highest);
    });
  }

  template <class Target>
  CLI::Option* size(const char* name, Target& target, const std::string& help) const {
    return value(name, "SIZE", help, [name, &target](const std::string& given) {
      as_usage(name, [&] { target = parse_size(given); });
    });
  }

  CLI::Option* flag(const std::string& name, bool& target, const std::string& help) const {
    return app_.add_flag_callback(
        name, [&target] { target = true; }, help);
  }

  /// Values for the man page and the completion to offer.
  CLI::Option* suggest(CLI::Option* option, std::vector<std::string> values) const {
    registry_.choices[option] = std::move(values);
    return option;
  }

  /// The same, and no other value is taken.
  void choose(CLI::Option* option, const std::vector<std::string>& values) const {
    suggest(option, values)->check(CLI::IsMember(values));
  }

  void kv_cache(ModelArguments& model) const {
    std::vector<std::string> names{"auto"};
    for (const KvTypeInfo& type : kKvTypes) names.emplace_back(type.name);
    const auto use = [&model, names](const std::string& given) {
      const auto row = std::ranges::find(names, given) - names.begin() - 1;
      model.cache_type = row < 0 ? std::nullopt : std::optional(static_cast<KvType>(row));
    };
    choose(value("--kv-cache", "TYPE",
                 "int8 is faster, and half the size [auto: int8 for integer weights]", use),
           names);
  }

  void machine_options(ModelArguments& model) const {
    number("-t,--threads", model.threads, 0, 256, "Threads [the big cores that may be used]");
    std::vector<std::string> tiers = all_tier_names();
    tiers.insert(tiers.begin(), "auto");
    // The tiers differ from one kind of machine to the next, so the man page must not list them.
    text("--isa", "TIER", model.isa, "The kernels; `lacuna cpu` lists them [the fastest]")
        ->check(CLI::IsMember(tiers).description(""));
  }

  void model_options(ModelArguments& model) const {
    machine_options(model);
    number("-c,--context", model.context, 1, 1 << 24,
           "The most tokens in prompt and answer [the model's, as far as memory allows]");
    kv_cache(model);
    text("--tokenizer", "PATH", model.tokenizer,
         "A tokenizer.json, a tokenizer.model, their folder, or a GGUF file [the model's]");
    text("--config", "PATH", model.config, "A config.json that outranks the model's");
    text("--adapter", "PATH", model.adapter,
         "A LoRA adapter to merge: PEFT's folder, or a GGUF file");
  }

  CLI::Option* model(ModelArguments& model) const {
    CLI::Option* name = text("MODEL", "", model.name, kModelHelp)->required();
    model_options(model);
    return name;
  }

  CLI::Option* decode_threads(ModelArguments& model) const {
    return number("--decode-threads", model.decode_threads, 0, 256,
                  "Threads for a single token [--threads, or else the number that proves fastest]");
  }

  void answering_model(ModelArguments& arguments) const {
    model(arguments);
    answering_options(arguments);
  }

  void answering_options(ModelArguments& arguments) const {
    decode_threads(arguments);
    text("--draft", "MODEL", arguments.draft,
         "A small model of the same vocabulary that drafts tokens (the answer is the same)");
    size("--memory", arguments.memory,
         "The most for weights and caches together, such as 2GB [what is free]");
    const std::vector<std::string> kinds{"system", "all", "off"};  // As the C API numbers them.
    const auto keep = [&arguments, kinds](const std::string& given) {
      arguments.prompt_cache = static_cast<size_t>(std::ranges::find(kinds, given) - kinds.begin());
    };
    choose(
        value("--prompt-cache", "WHAT",
              "Kept on disk for later runs: a long system turn, or users' text too [system]", keep),
        kinds);
    size("--prompt-cache-size", arguments.prompt_cache_bytes,
         "The most for that on disk [4GiB, or a quarter of the free space]");
  }

  void sampling(SamplingArguments& flags) const {
    number<int32_t>("-n,--max-tokens", flags.max_tokens, -1, INT32_MAX,
                    "The most tokens to write [all]");
    number<float>("--temperature", flags.temperature, -1000, 1000, "0 is greedy [0.8]");
    number<int32_t>("--top-k", flags.top_k, 0, INT32_MAX, "Pick among the best N; 0 is off [40]");
    number<float>("--top-p", flags.top_p, 0, 1,
                  "Pick within this much probability; 1 is off [0.95]");
    number<float>("--min-p", flags.min_p, 0, 1, "Skip tokens below this part of the best [0.05]");
    number<float>("--repetition-penalty", flags.repetition_penalty, 0.01F, 100, "1 is off [1]");
    number("--seed", flags.seed, 0, UINT64_MAX - 1, "Makes the answer repeatable [random]");
    app_.add_option("--stop", flags.stop_strings, "End before this text; may be repeated")
        ->allow_extra_args(false);
    flag("--no-speculation", flags.forbids_speculation, "Draft no tokens (the answer is the same)");
    flag("--exact-logits", flags.wants_exact_logits,
         "Compute every row of the output head, not only those that could be picked");
    app_.footer("The model's generation_config.json outranks the defaults of sampling shown here.");
  }

  void constraint(ConstraintArguments& flags) const {
    CLI::Option* schema =
        text("--json-schema", "FILE", flags.schema_file, "Answer in JSON that fits this schema");
    text("--grammar", "FILE", flags.grammar_file, "Answer by this grammar, in llama.cpp's GBNF")
        ->excludes(schema);
    flag("--no-thinking", flags.forbids_thinking, "Make a model that thinks answer at once");
    number<int32_t>("--thinking-budget", flags.thinking_budget, 0, INT32_MAX,
                    "The most tokens to think [all]");
  }

 private:
  CLI::App& app_;
  CommandRegistry& registry_;
};

}  // namespace lacuna

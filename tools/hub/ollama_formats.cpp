// From Ollama's Go templates and renderers to the formats that Lacuna knows by name.
#include <algorithm>
#include <array>

#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "formats/base/json_field.h"
#include "formats/gguf/reader.h"
#include "tools/hub/ollama_store.h"

namespace lacuna {
namespace {

/// A template stands for a format if it has all its signs, and writes no other words in an ordinary
/// chat. So one that adds an instruction or a marker of its own stands for none.
struct GoFormat {
  std::string_view name;
  std::string_view words;  ///< With spaces between them. The names of the roles are understood.
  std::array<std::string_view, 4> signs;
};

constexpr std::string_view kChatMlWords = "<|im_start|> <|im_end|>";
constexpr std::string_view kLlamaWords = "<|start_header_id|> <|end_header_id|> <|eot_id|>";
constexpr std::string_view kDatedLlamaWords =
    "<|start_header_id|> <|end_header_id|> <|eot_id|> Cutting Knowledge Date: December 2023";
constexpr std::string_view kInstWords = "<s> </s> [INST] [/INST]";
constexpr std::string_view kSystemInstWords =
    "<s> </s> [INST] [/INST] [SYSTEM_PROMPT] [/SYSTEM_PROMPT]";
constexpr std::string_view kPhiWords = "<|end|> <| |>";

/// The first that fits counts.
constexpr GoFormat kGoFormats[] = {
    {"qwen3", kChatMlWords, {"<|im_start|>assistant\n", "<|im_end|>", "<tool_call>", "/no_think"}},
    {"qwen2.5", kChatMlWords, {"<|im_start|>assistant\n", "<|im_end|>", "<tool_call>\n{\"name\""}},
    {"chatml", kChatMlWords, {"<|im_start|>assistant\n", "<|im_end|>"}},
    {"phi4", "<|im_start|> <|im_sep|> <|im_end|>", {"assistant<|im_sep|>", "<|im_end|>"}},
    {"llama3.1", kLlamaWords, {"assistant<|end_header_id|>", "<|eot_id|>", "\"parameters\":"}},
    {"llama3", kLlamaWords, {"assistant<|end_header_id|>", "<|eot_id|>"}},
    {"llama3.2", kDatedLlamaWords, {"assistant<|end_header_id|>", "<|eot_id|>", "December 2023"}},
    {"gemma", "<start_of_turn> <end_of_turn> model", {"<start_of_turn>model\n", "<end_of_turn>"}},
    {"llama2-sys", "<s> </s> [INST] [/INST] <<SYS>> <</SYS>>", {"[INST] ", "[/INST]", "<<SYS>>"}},
    {"ministral3",
     kSystemInstWords,
     {"[SYSTEM_PROMPT]{{", "[INST]{{", "}}[ARGS]{{", "[TOOL_RESULTS]{{"}},
    {"mistral-v7-tekken-tools",
     kSystemInstWords,
     {"[SYSTEM_PROMPT]{{", "[INST]{{", "[TOOL_CALLS]["}},
    {"mistral-v7-tekken", kSystemInstWords, {"[SYSTEM_PROMPT]{{", "[INST]{{", "[/INST]"}},
    {"mistral-v7", kSystemInstWords, {"[SYSTEM_PROMPT] ", "[INST] ", "[/INST]"}},
    {"mistral-v3-tekken-tools", kInstWords, {"[INST]{{", "}}[/INST]", "[TOOL_CALLS]["}},
    {"mistral-v3-tekken", kInstWords, {"[INST]{{", "}}[/INST]"}},
    {"mistral-v3-tools", kInstWords, {"[INST] ", "}}[/INST]", "[TOOL_CALLS] ["}},
    {"mistral-v3", kInstWords, {"[INST] ", "}}[/INST]"}},
    {"mistral-v1", kInstWords, {"[INST] ", " [/INST]"}},
    {"phi3", kPhiWords, {"<|assistant|>\n", "<|end|>"}},
    {"phi4-mini", kPhiWords, {"<|end|><|assistant|>"}},
    {"zephyr", "</s> <| |>", {"<|assistant|>", "</s>\n"}},
    {"alpaca", "### Instruction: Response: </s>", {"### Instruction:\n", "### Response:"}},
    {"vicuna", "USER: ASSISTANT: </s>", {"USER: ", "ASSISTANT:"}},
};

/// Ollama has these in its code, and a model's config names one.
constexpr std::pair<std::string_view, std::string_view> kRenderers[] = {
    {"gemma4", "gemma4"}, {"gemma4-small", "gemma4"},         {"gemma4-large", "gemma4-large"},
    {"lfm2", "lfm2"},     {"lfm2-thinking", "lfm2-thinking"}, {"qwen3.5", "qwen3.5"}};

bool has_text(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Whether a branch on this condition is only for tools, thinking or filling in the middle.
bool is_special_condition(std::string_view condition) {
  condition.remove_prefix(std::min(condition.find_first_not_of("( "), condition.size()));
  // Ministral 3's has a stock system prompt there, which is no part of the format.
  if (condition == "not $hasSystemPrompt") return true;
  if (has_text(condition, "not .Tool") || has_text(condition, "not $.Tool")) return false;
  for (const std::string_view widening : {"or ", "not ", "ne "}) {
    if (condition.starts_with(widening)) return false;
  }
  return std::ranges::any_of(std::array{".Tool", "\"tool\"", ".Suffix", ".Think", ".IsThinkSet"},
                             [&](const char* subject) { return has_text(condition, subject); });
}

/// The strings of an action, without their escapes and their verbs for printf.
std::string quoted_words(std::string_view action) {
  std::string words;
  char quote_mark = 0;
  for (size_t at = 0; at < action.size(); ++at) {
    const char letter = action[at];
    if (quote_mark == 0) {
      if (letter == '"' || letter == '`') quote_mark = letter;
    } else if (letter == quote_mark) {
      quote_mark = 0;
    } else if (letter == '\\' || letter == '%') {
      ++at;
    } else {
      words += letter;
    }
  }
  return words;
}

/// What a template may write by itself in a chat without tools.
std::string ordinary_words(std::string_view source) {
  std::string words;
  std::vector<bool> is_special{false};  // For each open block, with those around it.
  while (!source.empty()) {
    const size_t open = source.find("{{");
    const size_t close = source.find("}}", open);
    if (close == std::string_view::npos) return concat(words, source);
    if (!is_special.back()) words += source.substr(0, open);
    std::string_view action = source.substr(open + 2, close - open - 2);
    source.remove_prefix(close + 2);
    if (action.starts_with('-')) action.remove_prefix(1);
    if (action.ends_with('-')) action.remove_suffix(1);
    action = trimmed(action);
    const std::string_view keyword = action.substr(0, action.find_first_of(" \t\n("));
    std::string_view rest = trimmed(action.substr(keyword.size()));
    if ((keyword == "else" || keyword == "end") && is_special.size() > 1) is_special.pop_back();
    if (keyword == "else") take_until(rest, ' ');  // The "if" of "else if".
    if (keyword == "if" || keyword == "else" || keyword == "range" || keyword == "with") {
      is_special.push_back(is_special.back() || is_special_condition(rest));
    } else if (!is_special.back() && !keyword.starts_with("/*")) {
      words += quoted_words(action);
    }
  }
  return words;
}

bool is_made_of(std::string_view text, std::string_view words) {
  const std::string known = concat(words, " system user assistant tool");
  for (text = trimmed(text); !text.empty(); text = trimmed(text)) {
    size_t longest = 0;
    for (std::string_view rest = known; !rest.empty();) {
      const std::string_view word = take_until(rest, ' ');
      if (text.starts_with(word)) longest = std::max(longest, word.size());
    }
    if (longest == 0) return false;
    text.remove_prefix(longest);
  }
  return true;
}

/// Empty for a base model's, which passes the prompt on. None for one that is not known.
std::optional<std::string_view> format_of_go_template(std::string_view source) {
  const std::string words = ordinary_words(source);
  if (trimmed(words).empty() && !has_text(source, ".Messages") && !has_text(source, ".System")) {
    return "";
  }
  const auto has_sign = [&](std::string_view sign) { return has_text(source, sign); };
  for (const GoFormat& format : kGoFormats) {
    if (std::ranges::all_of(format.signs, has_sign) && is_made_of(words, format.words)) {
      return format.name;
    }
  }
  return std::nullopt;
}

std::optional<std::string_view> format_of_renderer(std::string_view renderer,
                                                   const JsonField& config) {
  constexpr double kLeastLargeBillions = 11.5;  // The 12B has a little less.
  const std::string size = config["model_type"].string("");
  if (renderer == "gemma4" && size.ends_with('B') &&
      number_of(size.substr(0, size.size() - 1)) >= kLeastLargeBillions) {
    renderer = "gemma4-large";
  }
  for (const auto& [name, format] : kRenderers) {
    if (name == renderer) return format;
  }
  return std::nullopt;
}

bool has_own_template(const std::filesystem::path& weights) {
  const MappedFile file(weights);
  return about(weights.string(), [&] {
    const Json metadata = read_gguf_metadata(file.bytes());
    return !JsonField(metadata)["tokenizer.chat_template"].string("").empty();
  });
}

/// A template that refuses every chat, so that the model's other uses remain.
std::string refusing_template(const std::string& model) {
  const Json reason = concat(
      model, " has only one of Ollama's, in no format that Lacuna knows; to chat, use a GGUF ",
      "file that has its own, or pass --tokenizer with the folder of the original model");
  return concat("{{ raise_exception(", reason.dump(), ") }}");
}

}  // namespace

std::optional<std::string> chat_template_for(const OllamaModel& model) {
  const JsonField config(model.config, concat("the config of Ollama's model ", model.name));
  const std::string renderer = config["renderer"].string("");
  const std::optional<std::string_view> format =
      renderer.empty() ? format_of_go_template(model.modelfile.go_template)
                       : format_of_renderer(renderer, config);
  if (format == "" || has_own_template(model.weights)) return std::nullopt;
  return format ? std::string(*format) : refusing_template(model.name);
}

}  // namespace lacuna

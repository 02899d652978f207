#include "engine/text/answer_formats.h"

#include <algorithm>

namespace lacuna {
namespace {

constexpr ToolFormat hermes_format(std::string_view sign) {
  return {.sign = sign,
          .openers = {"<tool_call>"},
          .before_first = "\n{\"name\": \"",
          .after_name = R"(", "arguments": )",
          .after_call = "}\n</tool_call>",
          .before_next = "\n<tool_call>\n{\"name\": \"",
          .afterthought = "\n"};
}

/// The first whose sign a template holds is its format.
constexpr ToolFormat kToolFormats[] = {
    // Qwen 3.5
    {.sign = "<parameter=",
     .openers = {"<tool_call>"},
     .before_first = "\n<function=",
     .after_name = ">",
     .notation = {.before_key = "\n<parameter=",
                  .after_key = ">\n",
                  .after_value = "\n</parameter>",
                  .close = "\n</function>",
                  .is_python = true,
                  .has_bare_strings = true},
     .after_call = "\n</tool_call>",
     .before_next = "\n<tool_call>\n<function=",
     .afterthought = "\n"},
    // Qwen 2.5 and 3
    hermes_format("<tool_call>"),
    // SmolLM3, whose template is also passed around without its part on tools
    hermes_format("Reasoning Mode: "),
    // Llama 3.1 to 3.3
    {.sign = R"("parameters": dictionary)",
     .openers = {R"({"name")", R"(<|python_tag|>{"name")", R"({"type": "function", "name")"},
     .before_first = R"(: ")",
     .after_name = R"(", "parameters": )",
     .after_call = "}",
     .opens_only_at_start = true},
    // Ministral 3
    {.sign = "[ARGS]",
     .openers = {"[TOOL_CALLS]"},
     .after_name = "[ARGS]",
     .before_next = "[TOOL_CALLS]"},
    // Mistral 7B and Nemo
    {.sign = "[TOOL_CALLS]",
     .openers = {"[TOOL_CALLS]"},
     .before_first = R"([{"name": ")",
     .after_name = R"(", "arguments": )",
     .after_call = "}",
     .before_next = R"(, {"name": ")",
     .closing = "]",
     .has_short_ids = true},
    // Gemma 4
    {.sign = "<|tool_call>",
     .openers = {"<|tool_call>"},
     .before_first = "call:",
     .notation =
         {.open = "{", .after_key = ":", .separator = ",", .close = "}", .raw_quote = R"(<|"|>)"},
     .after_call = "<tool_call|>",
     .before_next = "<|tool_call>call:",
     .afterthought = "<|tool_response>"},
    // LFM 2 and 2.5
    {.sign = "List of tools: ",
     .openers = {"<|tool_call_start|>"},
     .before_first = "[",
     .notation =
         {.open = "(", .after_key = "=", .separator = ", ", .close = ")", .is_python = true},
     .before_next = ", ",
     .closing = "]<|tool_call_end|>"},
    // Any other. SmolLM2 has met this one in its training.
    {.sign = "",
     .openers = {"<tool_call>"},
     .before_first = R"([{"name": ")",
     .after_name = R"(", "arguments": )",
     .after_call = "}",
     .before_next = R"(, {"name": ")",
     .closing = "]</tool_call>"},
};

constexpr ThinkingFormat kThinkingFormats[] = {
    {"<think>", "</think>", "\n</think>\n\n"},
    {"[THINK]", "[/THINK]", "[/THINK]"},
    {"<|channel>thought", "<channel|>", "\n<channel|>"},
};

}  // namespace

const ToolFormat& find_tool_format(std::string_view chat_template) {
  return *std::ranges::find_if(kToolFormats, [=](const ToolFormat& format) {
    return chat_template.find(format.sign) != std::string_view::npos;
  });
}

const ToolFormat& described_tool_format() { return find_tool_format(""); }

bool is_tool_name_byte(char byte) {
  return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
         (byte >= '-' && byte <= ':') || byte == '_' || (byte & 0x80) != 0;
}

const ThinkingFormat* find_thinking_format(std::string_view chat_template) {
  for (const ThinkingFormat& format : kThinkingFormats) {
    for (const std::string_view marker : {format.open, format.close}) {
      if (chat_template.find(marker) != std::string_view::npos) return &format;
    }
  }
  return nullptr;
}

}  // namespace lacuna

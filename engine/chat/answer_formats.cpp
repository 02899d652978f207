#include "engine/chat/answer_formats.h"

#include <algorithm>

namespace lacuna {
namespace {

constexpr ToolFormat hermes_format(std::string_view sign) {
  return {.sign = sign,
          .opener = "<tool_call>",
          .before_first = "\n",
          .arguments_key = "arguments",
          .closing = "\n</tool_call>"};
}

constexpr ToolFormat lfm_format(std::string_view sign) {
  return {.sign = sign,
          .opener = "<|tool_call_start|>",
          .before_first = "[",
          .notation =
              {.open = "(", .after_key = "=", .separator = ", ", .close = ")", .is_python = true},
          .separator = ", ",
          .closing = "]<|tool_call_end|>"};
}

/// The first whose sign a template holds is its format.
constexpr ToolFormat kToolFormats[] = {
    // Qwen 3.5
    {.sign = "<parameter=",
     .opener = "<tool_call>",
     .before_first = "\n<function=",
     .after_name = ">",
     .notation = {.before_key = "\n<parameter=",
                  .after_key = ">\n",
                  .after_value = "\n</parameter>",
                  .close = "\n</function>",
                  .is_python = true,
                  .has_bare_strings = true},
     .closing = "\n</tool_call>"},
    // Qwen 2.5 and 3, and Granite 4
    hermes_format("<tool_call>"),
    // SmolLM3, whose template is also passed around without its part on tools
    hermes_format("Reasoning Mode: "),
    // Llama 3.1 to 3.3
    {.sign = R"("parameters": dictionary)",
     .opener = "<|python_tag|>",
     .arguments_key = "parameters",
     .is_bare = true},
    // Ministral 3
    {.sign = "[ARGS]", .opener = "[TOOL_CALLS]", .after_name = "[ARGS]"},
    // Mistral 7B and Nemo
    {.sign = "[TOOL_CALLS]",
     .opener = "[TOOL_CALLS]",
     .before_first = "[",
     .arguments_key = "arguments",
     .separator = ", ",
     .closing = "]",
     .has_short_ids = true},
    // Gemma 4
    {.sign = "<|tool_call>",
     .opener = "<|tool_call>",
     .before_first = "call:",
     .notation =
         {.open = "{", .after_key = ":", .separator = ",", .close = "}", .raw_quote = R"(<|"|>)"},
     .closing = "<tool_call|>",
     .afterthought = "<|tool_response>"},
    // Granite 3
    {.sign = "<|tool_call|>",
     .opener = "<|tool_call|>",
     .before_first = "[",
     .arguments_key = "arguments",
     .separator = ", ",
     .closing = "]"},
    // LFM 2, 2.5 and 3
    lfm_format("List of tools: "),
    lfm_format("<|tool_call_start|>"),
    // Any other. SmolLM2 has met this one in its training.
    {.sign = "",
     .opener = "<tool_call>",
     .before_first = "[",
     .arguments_key = "arguments",
     .separator = ", ",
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

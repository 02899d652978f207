#include "engine/chat/named_templates.h"

#include "formats/base/ascii.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

/// Each part is a Jinja expression for the message `m`, but for the last.
struct NamedFormat {
  std::string_view name;
  std::string_view system;  ///< A format that has no such turn gets its text in the user's.
  std::string_view user;
  std::string_view assistant;
  std::string_view opening = "''";  ///< Of an answer.
};

constexpr std::string_view kChatMlTurn =
    R"('<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n')";
constexpr std::string_view kSpacedQuestion = "'[INST] ' + m.content + '[/INST]'";
constexpr std::string_view kTightQuestion = "'[INST]' + m.content + '[/INST]'";
constexpr std::string_view kSpacedAnswer = "' ' + m.content + '</s>'";
constexpr std::string_view kTightAnswer = "m.content + '</s>'";

constexpr NamedFormat kNamedFormats[] = {
    {"chatml", kChatMlTurn, kChatMlTurn, kChatMlTurn, R"('<|im_start|>assistant\n')"},
    {"mistral-v1", "''", "' [INST] ' + m.content + ' [/INST]'", kSpacedAnswer},
    {"mistral-v3", "''", kSpacedQuestion, kSpacedAnswer},
    {"mistral-v3-tekken", "''", kTightQuestion, kTightAnswer},
    {"mistral-v7", "'[SYSTEM_PROMPT] ' + m.content + '[/SYSTEM_PROMPT]'", kSpacedQuestion,
     kSpacedAnswer},
    {"mistral-v7-tekken", "'[SYSTEM_PROMPT]' + m.content + '[/SYSTEM_PROMPT]'", kTightQuestion,
     kTightAnswer}};

}  // namespace

std::optional<std::string> template_source(std::string_view stated, std::string_view bos) {
  if (stated.find('{') != std::string_view::npos) return std::string(stated);
  for (const auto& [name, system, user, assistant, opening] : kNamedFormats) {
    if (name != trimmed(stated)) continue;
    return concat(bos, "{% for m in messages %}{% if m.role == 'system' %}{{ ", system,
                  " }}{% elif m.role == 'assistant' %}{{ ", assistant, " }}{% else %}{{ ", user,
                  " }}{% endif %}{% endfor %}{% if add_generation_prompt %}{{ ", opening,
                  " }}{% endif %}");
  }
  return std::nullopt;
}

}  // namespace lacuna

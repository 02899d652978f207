#include "engine/chat/named_templates.h"

#include <array>

#include "formats/base/ascii.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

/// Jinja expressions. Those of a role are for the message `m`. They may use `system`, the text of a
/// first message in that role, `seen.question`, the index of the user's last message, and
/// `seen.calls`, the latest tool calls.
struct NamedFormat {
  std::string_view name;
  std::string_view system;  ///< A format that has no such turn gets its text in the user's.
  std::string_view user;
  std::string_view assistant;
  std::string_view opening = "''";  ///< Of an answer.
  std::string_view tool = {};       ///< If it is empty, a result is written like a question.
  /// Statements that go before the messages. The formats of calls and of thinking are found by
  /// their signs in the source, so each has a part of its own.
  std::array<std::string_view, 3> setup = {};
  bool needs_bos = false;  ///< Even if the tokenizer adds none.
};

constexpr std::string_view kCommonSetup =
    "{% set system = messages[0].content if messages[0].role == 'system' else '' %}"
    "{% set seen = namespace(question=-1, calls=[]) %}"
    "{% for m in messages %}{% if m.role == 'user' %}{% set seen.question = loop.index0 %}"
    "{% endif %}{% endfor %}";

constexpr std::string_view kChatMlTurn =
    R"('<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n')";
constexpr std::string_view kChatMlOpening = R"('<|im_start|>assistant\n')";
constexpr std::string_view kChatMlSystemUnlessTools =
    R"('' if tools and loop.first else '<|im_start|>system\n' + m.content + '<|im_end|>\n')";

constexpr std::string_view kQwenResult =
    R"(('' if not loop.first and loop.previtem.role == 'tool' else '<|im_start|>user'))"
    R"( + '\n<tool_response>\n' + m.content + '\n</tool_response>')"
    R"( + ('' if not loop.last and loop.nextitem.role == 'tool' else '<|im_end|>\n'))";
constexpr std::string_view kQwenAnswer =
    R"('<|im_start|>assistant\n' + m.content + calls(m) + '<|im_end|>\n')";
constexpr std::string_view kQwenThoughtfulAnswer =
    R"('<|im_start|>assistant\n' + ('<think>\n' + (m.thinking or '') | trim + '\n</think>\n\n')"
    R"( if loop.index0 > seen.question and (m.thinking or loop.last or always_thinks) else ''))"
    R"( + m.content + calls(m) + '<|im_end|>\n')";
constexpr std::string_view kQwenThoughtfulOpening =
    R"('<|im_start|>assistant\n' + ('<think>\n\n</think>\n\n' if enable_thinking is false)"
    R"( else '<think>\n' if always_thinks else ''))";
constexpr std::string_view kQwenToolList =
    R"({% macro tool_list() %}{{ '# Tools\n\nThese functions are there for you to call:\n<tools>' }})"
    R"({% for tool in tools %}{{ '\n' + tool | tojson }}{% endfor %}{{ '\n</tools>\n\n' }})"
    R"({% endmacro %})";
constexpr std::string_view kQwenJsonCalls =
    R"({% macro calls(m) %}{% for call in m.tool_calls or [] %})"
    R"({{ ('\n' if m.content or not loop.first else '') + '<tool_call>\n{"name": "')"
    R"( + call.function.name + '", "arguments": ' + call.function.arguments | tojson)"
    R"( + '}\n</tool_call>' }}{% endfor %}{% endmacro %})"
    R"({% if tools %}{{ '<|im_start|>system\n' + (system + '\n\n' if system else '') + tool_list())"
    R"( + 'If one of them helps with the message, write each call like this:\n<tool_call>\n')"
    R"( + '{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call><|im_end|>\n' }})"
    R"({% endif %})";
constexpr std::string_view kQwenXmlCalls =
    R"({% macro calls(m) %}{% for call in m.tool_calls or [] %})"
    R"({{ ('\n' if not loop.first else '\n\n' if m.content else ''))"
    R"( + '<tool_call>\n<function=' + call.function.name + '>\n' }})"
    R"({% for key, value in call.function.arguments | items %}{{ '<parameter=' + key + '>\n')"
    R"( + (value | tojson if value is iterable and value is not string else value | string))"
    R"( + '\n</parameter>\n' }}{% endfor %}{{ '</function>\n</tool_call>' }})"
    R"({% endfor %}{% endmacro %})"
    R"({% if tools %}{{ '<|im_start|>system\n' + tool_list())"
    R"( + 'If one of them helps with the message, end your answer with calls like this one, and')"
    R"( + ' give every required parameter. Otherwise, just answer.\n\n<tool_call>\n')"
    R"( + '<function=function_name>\n<parameter=parameter_name>\nvalue\n</parameter>\n</function>')"
    R"( + '\n</tool_call>' + ('\n\n' + system if system else '') + '<|im_end|>\n' }}{% endif %})";

/// The engine writes the calls into the text.
constexpr std::string_view kLfmTools =
    R"({% if tools %}{{ '<|im_start|>system\n' + (system + '\n' if system else ''))"
    R"( + 'List of tools: <|tool_list_start|>' + tools | map(attribute='function') | list | tojson)"
    R"( + '<|tool_list_end|><|im_end|>\n' }}{% endif %})";
constexpr std::string_view kLfmResult = R"('<|im_start|>tool\n<|tool_response_start|>' + m.content)"
                                        R"( + '<|tool_response_end|><|im_end|>\n')";

constexpr std::string_view kSpacedQuestion = "'[INST] ' + m.content + '[/INST]'";
constexpr std::string_view kTightQuestion = "'[INST]' + m.content + '[/INST]'";
constexpr std::string_view kSpacedAnswer = "' ' + m.content + '</s>'";
constexpr std::string_view kTightAnswer = "m.content + '</s>'";
constexpr std::string_view kTightSystem = "'[SYSTEM_PROMPT]' + m.content + '[/SYSTEM_PROMPT]'";

constexpr std::string_view kSpaced = "{% set gap = ' ' %}";
constexpr std::string_view kTight = "{% set gap = '' %}";
constexpr std::string_view kMistralQuestion =
    "('[AVAILABLE_TOOLS]' + gap + tools | tojson + '[/AVAILABLE_TOOLS]'"
    " if tools and loop.index0 == seen.question else '') + '[INST]' + gap + m.content + '[/INST]'";
constexpr std::string_view kMistralAnswer =
    "(gap + m.content if m.content else '') + (calls(m) if m.tool_calls else '') + '</s>'";
constexpr std::string_view kMistralResult =
    R"('[TOOL_RESULTS]' + gap + '{"content": ' + m.content)"
    R"( + ', "call_id": ' + (m.tool_call_id or '') | tojson + '}[/TOOL_RESULTS]')";
constexpr std::string_view kMistralCalls =
    R"({% macro calls(m) %}{{ '[TOOL_CALLS]' + gap + '[' }}{% for call in m.tool_calls %})"
    R"({{ dict(name=call.function.name, arguments=call.function.arguments, id=call.id) | tojson)"
    R"( + (']' if loop.last else ', ') }}{% endfor %}{% endmacro %})";
constexpr std::string_view kMinistralCalls =
    "{% macro calls(m) %}{% for call in m.tool_calls %}"
    "{{ '[TOOL_CALLS]' + call.function.name + '[ARGS]' + call.function.arguments | tojson }}"
    "{% endfor %}{% endmacro %}";

constexpr std::string_view kLlamaTurns =
    R"({% macro turn(role, text) %})"
    R"({{ '<|start_header_id|>' + role + '<|end_header_id|>\n\n' + text + '<|eot_id|>' }})"
    R"({% endmacro %})";
constexpr std::string_view kLlamaTurn = "turn(m.role, m.content)";
constexpr std::string_view kLlamaOpening = R"('<|start_header_id|>assistant<|end_header_id|>\n\n')";
/// The engine writes the calls into the text.
constexpr std::string_view kLlamaTools =
    R"({% if tools or preface or system %})"
    R"({{ turn('system', ('Environment: ipython\n' if tools else '') + (preface or '') + system) }})"
    R"({% endif %}{% macro tool_list() %})"
    R"({{ 'To call one of these functions, answer with nothing but {"name": its name,')"
    R"( + ' "parameters": dictionary of its arguments}.\n\n' }})"
    R"({% for tool in tools %}{{ tool | tojson + '\n\n' }}{% endfor %}{% endmacro %})";
constexpr std::string_view kLlamaLaterSystem = "'' if loop.first else turn(m.role, m.content)";
constexpr std::string_view kLlamaQuestion =
    "turn('user', (tool_list() if tools and loop.index0 == seen.question else '') + m.content)";
constexpr std::string_view kLlamaResult = "turn('ipython', m.content)";

constexpr std::string_view kGemma4Notation =
    R"({% macro write(value) %}{% if value is string %}<|"|>{{ value }}<|"|>)"
    R"({% elif value is mapping %}{{ '{' }}{% for key, member in value | dictsort %})"
    R"({{ key + ':' + write(member) + ('' if loop.last else ',') }}{% endfor %}{{ '}' }})"
    R"({% elif value is iterable %}[{% for item in value %})"
    R"({{ write(item) + ('' if loop.last else ',') }}{% endfor %}])"
    R"({% else %}{{ value | tojson }}{% endif %}{% endmacro %})"
    R"({% macro declare(schema) %}{{ '{' }}{% if schema is mapping %})"
    R"({% for key in ['description', 'enum', 'items', 'nullable', 'parameters', 'properties',)"
    R"( 'required', 'type'] if key in schema and schema[key] %}{{ key }}:)"
    R"({% if key in ['items', 'parameters'] %}{{ declare(schema[key]) }})"
    R"({% elif key == 'properties' and schema[key] is mapping %}{{ '{' }})"
    R"({% for name, member in schema[key] | dictsort %})"
    R"({{ name + ':' + declare(member) + ('' if loop.last else ',') }}{% endfor %}{{ '}' }})"
    R"({% else %}{{ write(schema[key]) | upper if key == 'type' else write(schema[key]) }})"
    R"({% endif %}{{ '' if loop.last else ',' }}{% endfor %}{% endif %}{{ '}' }}{% endmacro %})";
constexpr std::string_view kGemma4Tools =
    R"({% macro calls(m) %}{% for call in m.tool_calls %})"
    R"({{ '<|tool_call>call:' + call.function.name + write(call.function.arguments) }}<tool_call|>)"
    R"({% endfor %}{% endmacro %})"
    R"({% macro caller_of(m) %})"
    R"({% set named = seen.calls | selectattr('id', 'defined'))"
    R"( | selectattr('id', 'equalto', m.tool_call_id or '') | list %})"
    R"({{ named[0].function.name if named else m.name or)"
    R"( (seen.calls[0].function.name if seen.calls else 'unknown') }}{% endmacro %})"
    R"({% if enable_thinking or tools or system %})"
    R"({{ '<|turn>system\n' + ('<|think|>\n' if enable_thinking else '') + system }})"
    R"({% for tool in tools or [] %})"
    R"({{ '<|tool>declaration:' + tool.function.name + declare(tool.function) }}<tool|>)"
    R"({% endfor %}{{ '<turn|>\n' }}{% endif %})";
constexpr std::string_view kGemma4LaterSystem =
    R"('' if loop.first else '<|turn>system\n' + m.content + '<turn|>\n')";
constexpr std::string_view kGemma4Question = R"('<|turn>user\n' + m.content + '<turn|>\n')";
/// The results of its calls, and what it says after them, are all in the model's turn.
constexpr std::string_view kGemma4Answer =
    R"(('' if not loop.first and loop.previtem.role == 'tool' else '<|turn>model\n'))"
    R"( + ('<|channel>thought\n' + m.thinking + '\n<channel|>')"
    R"( if m.thinking and m.tool_calls and loop.index0 > seen.question else ''))"
    R"( + m.content + (calls(m) if m.tool_calls else '<turn|>\n'))";
constexpr std::string_view kGemma4Result =
    R"('<|tool_response>response:' + caller_of(m) + write({'value': m.content}))"
    R"( + '<tool_response|>')"
    R"( + ('' if loop.last or loop.nextitem.role in ['tool', 'assistant'] else '<turn|>\n'))";
constexpr std::string_view kGemma4Opening =
    R"('' if messages[-1].role == 'tool' else '<|turn>model\n')"
    R"( + ('<|channel>thought\n<channel|>' if is_large and not enable_thinking else ''))";

constexpr std::string_view kPhi3Turn = R"('<|' + m.role + '|>\n' + m.content + '<|end|>\n')";
constexpr std::string_view kPhi4Turn =
    "'<|im_start|>' + m.role + '<|im_sep|>' + m.content + '<|im_end|>'";
constexpr std::string_view kPhi4MiniTurn = "'<|' + m.role + '|>' + m.content + '<|end|>'";
constexpr std::string_view kZephyrTurn = R"('<|' + m.role + '|>\n' + m.content + eos_token + '\n')";
constexpr std::string_view kParagraph = R"(m.content + '\n\n')";

constexpr NamedFormat llama_with_tools(std::string_view name, std::string_view setting) {
  return {name,
          kLlamaLaterSystem,
          kLlamaQuestion,
          kLlamaTurn,
          kLlamaOpening,
          kLlamaResult,
          {setting, kLlamaTurns, kLlamaTools}};
}

constexpr NamedFormat mistral_with_tools(std::string_view name, std::string_view system,
                                         std::string_view spacing) {
  return {name, system,         kMistralQuestion,        kMistralAnswer,
          "''", kMistralResult, {spacing, kMistralCalls}};
}

constexpr NamedFormat gemma4(std::string_view name, std::string_view setting) {
  return {name,
          kGemma4LaterSystem,
          kGemma4Question,
          kGemma4Answer,
          kGemma4Opening,
          kGemma4Result,
          {setting, kGemma4Notation, kGemma4Tools},
          true};
}

constexpr NamedFormat lfm2(std::string_view name, std::string_view sign) {
  return {name,       kChatMlSystemUnlessTools, kChatMlTurn, kChatMlTurn, kChatMlOpening,
          kLfmResult, {sign, kLfmTools},        true};
}

constexpr NamedFormat kNamedFormats[] = {
    {"alpaca", kParagraph, R"('### Instruction:\n' + m.content + '\n\n')",
     R"('### Response:\n' + m.content + '\n\n')", R"('### Response:\n')"},
    {"chatml", kChatMlTurn, kChatMlTurn, kChatMlTurn, kChatMlOpening},
    {"gemma", "''", R"('<start_of_turn>user\n' + m.content + '<end_of_turn>\n')",
     R"('<start_of_turn>model\n' + m.content + '<end_of_turn>\n')", R"('<start_of_turn>model\n')"},
    gemma4("gemma4", ""),
    gemma4("gemma4-large", "{% set is_large = true %}"),
    lfm2("lfm2", ""),
    lfm2("lfm2-thinking", "{# <think> #}"),
    {"llama2-sys",
     R"('[INST] <<SYS>>\n' + system + '\n<</SYS>>\n\n' if loop.first and system else '')",
     "('' if system and loop.index0 == 1 else '<s>[INST] ' if not loop.first and"
     " loop.previtem.role == 'assistant' else '[INST] ') + m.content + ' [/INST]'",
     kSpacedAnswer},
    {"llama3", kLlamaTurn, kLlamaTurn, kLlamaTurn, kLlamaOpening, "", {kLlamaTurns}},
    llama_with_tools("llama3.1", ""),
    llama_with_tools("llama3.2",
                     R"({% set preface = 'Cutting Knowledge Date: December 2023\n\n' %})"),
    {"ministral3",
     kTightSystem,
     kMistralQuestion,
     kMistralAnswer,
     "''",
     "'[TOOL_RESULTS]' + m.content + '[/TOOL_RESULTS]'",
     {kTight, kMinistralCalls}},
    {"mistral-v1", "''", "' [INST] ' + m.content + ' [/INST]'", kSpacedAnswer},
    {"mistral-v3", "''", kSpacedQuestion, kSpacedAnswer},
    mistral_with_tools("mistral-v3-tools", "''", kSpaced),
    {"mistral-v3-tekken", "''", kTightQuestion, kTightAnswer},
    mistral_with_tools("mistral-v3-tekken-tools", "''", kTight),
    {"mistral-v7", "'[SYSTEM_PROMPT] ' + m.content + '[/SYSTEM_PROMPT]'", kSpacedQuestion,
     kSpacedAnswer},
    {"mistral-v7-tekken", kTightSystem, kTightQuestion, kTightAnswer},
    mistral_with_tools("mistral-v7-tekken-tools", kTightSystem, kTight),
    {"phi3", kPhi3Turn, kPhi3Turn, kPhi3Turn, R"('<|assistant|>\n')"},
    {"phi4", kPhi4Turn, kPhi4Turn, kPhi4Turn, "'<|im_start|>assistant<|im_sep|>'"},
    {"phi4-mini", kPhi4MiniTurn, kPhi4MiniTurn, kPhi4MiniTurn, "'<|assistant|>'"},
    {"qwen2.5",
     kChatMlSystemUnlessTools,
     kChatMlTurn,
     kQwenAnswer,
     kChatMlOpening,
     kQwenResult,
     {kQwenToolList, kQwenJsonCalls}},
    {"qwen3",
     kChatMlSystemUnlessTools,
     kChatMlTurn,
     kQwenThoughtfulAnswer,
     kQwenThoughtfulOpening,
     kQwenResult,
     {kQwenToolList, kQwenJsonCalls}},
    {"qwen3.5",
     kChatMlSystemUnlessTools,
     kChatMlTurn,
     kQwenThoughtfulAnswer,
     kQwenThoughtfulOpening,
     kQwenResult,
     {"{% set always_thinks = true %}", kQwenToolList, kQwenXmlCalls}},
    {"vicuna", kParagraph, R"('USER: ' + m.content + '\n')",
     R"('ASSISTANT: ' + m.content + '</s>\n')", "'ASSISTANT:'"},
    {"zephyr", kZephyrTurn, kZephyrTurn, kZephyrTurn, R"('<|assistant|>\n')"}};

std::string source_of(const NamedFormat& format, std::string_view bos) {
  std::string source = concat(format.needs_bos ? "{{ bos_token }}" : bos, kCommonSetup);
  for (const std::string_view part : format.setup) source += part;
  return concat(source, "{% for m in messages %}{% if m.role == 'system' %}{{ ", format.system,
                " }}{% elif m.role == 'assistant' %}{% set seen.calls = m.tool_calls or [] %}{{ ",
                format.assistant, " }}{% elif m.role == 'tool' %}{{ ",
                format.tool.empty() ? format.user : format.tool, " }}{% else %}{{ ", format.user,
                " }}{% endif %}{% endfor %}{% if add_generation_prompt %}{{ ", format.opening,
                " }}{% endif %}");
}

}  // namespace

std::optional<std::string> template_source(std::string_view stated, std::string_view bos) {
  if (stated.find('{') != std::string_view::npos) return std::string(stated);
  for (const NamedFormat& format : kNamedFormats) {
    if (format.name == trimmed(stated)) return source_of(format, bos);
  }
  return std::nullopt;
}

}  // namespace lacuna

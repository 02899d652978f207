#include "tools/cli/manual.h"

#include <algorithm>

#include "formats/base/error.h"

namespace lacuna {
namespace {

constexpr std::string_view kHead = R"(.\" Written by `lacuna __man-page`.
.TH LACUNA 1
.SH NAME
lacuna \- run language models on the CPU
.SH SYNOPSIS
.B lacuna
.I command
.RI [ options ]
.br
.B lacuna
.I command
.B \-\-help
.br
.B lacuna \-\-version
.SH DESCRIPTION
Lacuna answers questions with a language model, chats, serves OpenAI's HTTP API,
and makes models smaller.
Results go to standard output. Progress, timings and warnings go to standard error.
.PP
A
.I MODEL
is a .tbm or GGUF file, a Hugging Face folder, the folder of a LoRA adapter,
a folder with manifest.json, or a name on the Hugging Face hub.
A name such as HuggingFaceTB/SmolLM2\-135M\-Instruct is fetched and converted to int8 once.
After a colon, it takes another type, such as :int4, or :exact for the download itself.
owner/name/FILE.gguf names one file on the hub.
.PP
The defaults of the options stand in brackets.
)";

constexpr std::string_view kTail = R"(.SH ENVIRONMENT
.TP
.B XDG_CACHE_HOME
Models are kept in its folder lacuna. The default is ~/.cache.
.TP
.BR HF_TOKEN ", " HF_TOKEN_PATH ", " HF_ENDPOINT ", " HF_HOME ", " HF_HUB_CACHE ", " HF_HUB_OFFLINE
These mean what they mean to Hugging Face's own tools.
.TP
.BR https_proxy ", " SSL_CERT_FILE ", " CURL_CA_BUNDLE ", " REQUESTS_CA_BUNDLE
These name a proxy for downloads, and the certificates to trust.
.TP
.B LACUNA_API_KEY
The key that
.B serve
demands.
.SH EXIT STATUS
It is 0 for success, 1 for a failure, and 2 for wrong usage. With no command, every failure is 1.
An answer to a schema or a grammar that is cut short is a failure.
.SH EXAMPLES
.EX
lacuna run HuggingFaceTB/SmolLM2\-135M\-Instruct "Why is the sky blue?"
lacuna convert HuggingFaceTB/SmolLM2\-1.7B\-Instruct \-o model.tbm \-\-size 930MB
lacuna chat model.tbm
.EE
)";

std::string roff(std::string_view text) {
  std::string escaped = text.starts_with('.') || text.starts_with('\'') ? "\\&" : "";
  for (const char c : text) escaped += c == '-' ? "\\-" : c == '\\' ? "\\e" : std::string(1, c);
  return escaped;
}

std::string listed(const std::vector<std::string>& words, std::string_view separator) {
  std::string list;
  for (const std::string& word : words) list += concat(list.empty() ? "" : separator, word);
  return list;
}

std::string usage(const OptionHelp& option) {
  std::string text = concat("\\fB", roff(listed(option.names, ", ")), "\\fR");
  if (option.value.empty()) return text;
  return concat(option.names.empty() ? "" : text + ' ', "\\fI", roff(option.value), "\\fR");
}

std::string command_entry(const CommandHelp& command) {
  std::string entry = concat(".TP\n\\fB", command.name, "\\fR");
  for (const OptionHelp& option : command.options) {
    if (option.is_required) entry += ' ' + usage(option);
    if (!option.is_required && option.names.empty()) entry += concat(" [", usage(option), ']');
  }
  return concat(entry, '\n', roff(command.summary), '.', command.details.empty() ? "" : "\n",
                roff(command.details), '\n');
}

std::string option_entry(const OptionHelp& option) {
  std::string entry = concat(".TP\n", usage(option), '\n', roff(option.help), '\n');
  if (option.choices.empty()) return entry;
  return concat(entry, "(", roff(listed(option.choices, ", ")), ")\n");
}

/// The commands that have the option, or those that lack it if they are fewer.
std::string owners(const OptionHelp& option, std::span<const CommandHelp> commands) {
  std::vector<std::string> with;
  std::vector<std::string> without;
  for (const CommandHelp& command : commands) {
    const bool has_it = std::ranges::count(command.options, option) != 0;
    if (!command.name.empty()) (has_it ? with : without).push_back(command.name);
  }
  if (with.empty()) return "no command, in place of Tensorbit's tb\\-run";
  return with.size() > without.size() ? "every command but " + listed(without, ", ")
                                      : listed(with, ", ");
}

/// Each option stands once, among those that the same commands have.
std::string option_sections(std::span<const CommandHelp> commands) {
  std::vector<std::pair<std::string, std::string>> sections;
  for (const CommandHelp& command : commands) {
    for (const OptionHelp& option : command.options) {
      if (option.value == "MODEL" && option.names.empty()) continue;  // The head explains it.
      const std::string title = owners(option, commands);
      auto section = std::ranges::find(sections, title, [](const auto& one) { return one.first; });
      if (section == sections.end()) section = sections.emplace(section, title, "");
      const std::string entry = option_entry(option);
      if (section->second.find(entry) == std::string::npos) section->second += entry;
    }
  }
  std::string text;
  for (const auto& [title, entries] : sections) text += concat(".SS With ", title, '\n', entries);
  return text;
}

std::vector<std::string> candidates(std::span<const CommandHelp> commands,
                                    std::span<const std::string> words) {
  std::vector<std::string> found;
  const bool is_option = words.back().starts_with('-');
  if (words.size() == 1 && !is_option) {
    for (const CommandHelp& command : commands) {
      if (!command.name.empty()) found.push_back(command.name);
    }
    return found;
  }
  const std::string name = words.front().starts_with('-') ? "" : words.front();
  const auto command = std::ranges::find(commands, name, &CommandHelp::name);
  if (command == commands.end()) return found;
  for (const OptionHelp& option : command->options) {
    const bool follows = words.size() > 1 && std::ranges::count(option.names, words.end()[-2]) != 0;
    if (follows && !option.value.empty()) return option.choices;
    if (is_option && !option.names.empty()) found.push_back(option.names.back());
  }
  if (is_option) found.emplace_back("--help");
  if (is_option && name.empty()) found.emplace_back("--version");
  return found;
}

}  // namespace

std::string man_page(std::span<const CommandHelp> commands) {
  std::string page = concat(kHead, ".SH COMMANDS\n");
  for (const CommandHelp& command : commands) {
    if (!command.name.empty()) page += command_entry(command);
  }
  return concat(page, ".SH OPTIONS\n", option_sections(commands), kTail);
}

std::vector<std::string> completions(std::span<const CommandHelp> commands,
                                     std::span<const std::string> typed) {
  // bash breaks words at = and :, and wants only what follows the last break.
  std::vector<std::string> words;
  size_t typed_start = 0;
  for (size_t i = 0; i < typed.size(); ++i) {
    const bool is_joined =
        i != 0 && (typed[i] == ":" || typed[i - 1] == ":" || typed[i - 1] == "=");
    if (!is_joined) words.emplace_back();
    typed_start = words.back().size() + (typed[i] == ":" ? 1 : 0);
    if (typed[i] != "=") words.back() += typed[i];
  }
  if (words.empty()) return {};
  std::vector<std::string> found;
  for (const std::string& word : candidates(commands, words)) {
    if (word.starts_with(words.back())) found.push_back(word.substr(typed_start));
  }
  return found;
}

}  // namespace lacuna

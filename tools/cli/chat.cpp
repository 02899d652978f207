#include <algorithm>

#include "formats/base/ascii.h"
#include "formats/base/text_file.h"
#include "tools/cli/answering.h"
#include "tools/cli/conversation.h"
#include "tools/cli/inputs.h"
#include "tools/cli/line_reader.h"
#include "tools/cli/speed_line.h"
#include "tools/sampling_fields.h"
#include "tools/suggestion.h"
#include "tools/system/system.h"

namespace lacuna {
namespace {

constexpr const char* kHelp =
    "/clear forgets the conversation, /save FILE and /load FILE keep it, /exit or Ctrl-D ends.\n"
    "/set changes a setting. Ctrl-C stops an answer, and // sends a /word.\n"
    "A \\ at the end of a line continues the message, and \"\"\" begins and ends several lines.";
constexpr const char* kSettingsHelp =
    "/set system TEXT, /set parameter NAME VALUE, /set think, /set nothink, /set format json, "
    "/set noformat";

constexpr std::string_view kTripleQuote = R"(""")";

/// Takes the first word off the text, and the white space after it.
std::string take_word(std::string_view& text) {
  std::string word(text.substr(0, text.find_first_of(kAsciiSpaces)));
  text = trimmed(text.substr(word.size()));
  return word;
}

/// What follows "/set system", if the text begins so.
std::optional<std::string_view> after_set_system(std::string_view text) {
  if (lower_case(take_word(text)) != "/set" || lower_case(take_word(text)) != "system") return {};
  return text;
}

/// What is between triple quotes, whose own lines do not count. None unless the text is in them.
std::optional<std::string_view> within_triple_quotes(std::string_view text) {
  if (text.size() < 2 * kTripleQuote.size() || !text.starts_with(kTripleQuote) ||
      !text.ends_with(kTripleQuote)) {
    return {};
  }
  text = text.substr(kTripleQuote.size(), text.size() - 2 * kTripleQuote.size());
  if (text.starts_with('\n')) text.remove_prefix(1);
  if (text.ends_with('\n')) text.remove_suffix(1);
  return text;
}

bool opens_triple_quotes(std::string_view line) {
  line = after_set_system(trimmed(line)).value_or(trimmed(line));
  return line.starts_with(kTripleQuote) &&
         line.find(kTripleQuote, kTripleQuote.size()) == std::string_view::npos;
}

std::optional<std::string> read_lines(const LineReader& read_line) {
  sys::catch_ctrl_c(sys::Interruption::ends_reading);
  std::optional<std::string> message = read_line("> ");
  for (bool is_open = message && opens_triple_quotes(*message);
       is_open && !sys::has_seen_ctrl_c();) {
    // The end of the input closes them too.
    const std::string line = read_line("... ").value_or(std::string(kTripleQuote));
    *message += '\n' + line;
    is_open = !trimmed(line).ends_with(kTripleQuote);
  }
  while (message && message->ends_with('\\')) {
    message->back() = '\n';
    *message += read_line("> ").value_or("");
  }
  return sys::has_seen_ctrl_c() ? "" : message;
}

/// Words, of which one in double quotes is a JSON string, and may hold spaces.
Json::Array read_stop_words(std::string_view text) {
  Json::Array words;
  while (!text.empty()) {
    if (!text.starts_with('"')) {
      words.emplace_back(take_word(text));
      continue;
    }
    size_t end = 1;
    while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
    words.push_back(about("stop", [&] { return Json::parse(text.substr(0, end + 1)); }));
    text = trimmed(text.substr(end + 1));
  }
  return words;
}

/// From "NAME VALUE" to Ollama's options.
Json read_parameter(std::string_view text) {
  const std::vector<std::string> names{
      "frequency_penalty", "min_p",          "num_predict", "presence_penalty",
      "repeat_last_n",     "repeat_penalty", "seed",        "stop",
      "temperature",       "top_k",          "top_p"};
  const std::string name = lower_case(take_word(text));
  if (name == "num_ctx") {
    fail(ErrorKind::unsupported, "num_ctx cannot change in a chat; start it with --context");
  }
  if (std::ranges::count(names, name) == 0) {
    std::string list;
    for (const std::string& known : names) list += concat(list.empty() ? "" : ", ", known);
    fail(ErrorKind::unsupported, "there is no parameter ", quote(name), "; there are ", list);
  }
  if (text.empty())
    fail(ErrorKind::invalid_argument, "give a value: /set parameter ", name, " VALUE");
  if (name == "stop") return Json::Object{{name, read_stop_words(text)}};
  const std::optional<double> number = number_of(text);
  return Json::Object{{name, number ? Json(*number) : Json(std::string(text))}};
}

/// A slash, then letters and digits. So a path, or a model's own /no_think, is a message.
bool looks_like_command(std::string_view word) {
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) != 0; };
  return word.starts_with('/') && (word == "/?" || std::ranges::all_of(word.substr(1), is_plain));
}

/// As a shell would read it: in quotes, or under ~.
std::string file_name(std::string text) {
  if (text.size() > 1 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0]) {
    text = text.substr(1, text.size() - 2);
  }
  const std::string home = sys::home_folder();
  return !home.empty() && text.starts_with("~/") ? home + text.substr(1) : text;
}

class Chat {
 public:
  explicit Chat(const RunArguments& arguments)
      : model_(open_model(arguments.model, Use::chat)),
        session_(open_session(model_, arguments.model)),
        modelfile_(find_modelfile(arguments.model.name)),
        options_(generate_options(model_, modelfile_, arguments.sampling)),
        flags_(model_, arguments.constraint),
        has_draft_(arguments.model.draft) {
    // A model that cannot chat should say so before the user types.
    std::ignore = model_.render_chat({{"user", "Hello"}});
    if (arguments.system) conversation_.set_system_prompt(*arguments.system);
    options_.is_answer = 1;
    options_.is_cancelled = sys::has_seen_ctrl_c;
  }

  /// A script must not take an answer for whole that was not.
  void expect_whole_answers() const { expect_whole(last_cut_); }

  /// False if the user wants to leave.
  bool respond(const std::string& line) {
    const std::string_view text = trimmed(line);
    const std::string word(text.substr(0, text.find_first_of(kAsciiSpaces)));
    if (text.empty()) return true;
    if (const std::optional<std::string_view> quoted = within_triple_quotes(text)) {
      if (!trimmed(*quoted).empty()) answer(std::string(*quoted));
      return true;
    }
    const bool is_one_line = text.find('\n') == std::string::npos;
    if (looks_like_command(word) && (is_one_line || after_set_system(text))) {
      return obey(lower_case(word), trimmed(text.substr(word.size())), line);
    }
    const bool is_escaped = word.size() > 2 && word[0] == '/' && looks_like_command(word.substr(1));
    answer(is_escaped ? std::string(text.substr(1)) : line);
    return true;
  }

 private:
  bool obey(const std::string& command, std::string_view argument, const std::string& line) {
    const bool leaves = command == "/exit" || command == "/quit" || command == "/bye";
    const bool helps = command == "/help" || command == "/?" || command == "/";
    if (command == "/save" || command == "/load") {
      use_file(command, argument);
    } else if (command == "/set") {
      change_setting(argument);
    } else if (!leaves && !helps && command != "/reset" && command != "/clear") {
      note(concat("Unknown command ", quote(command),
                  did_you_mean(command, {"/bye", "/clear", "/exit", "/help", "/load", "/quit",
                                         "/reset", "/save", "/set"}),
                  "\n", kHelp));
    } else if (!argument.empty()) {
      answer(line);  // These take no argument, so "/exit strategy?" is a question.
    } else if (helps) {
      note(kHelp);
    } else if (!leaves) {
      conversation_.reset();
      note("The conversation starts anew.");
    }
    return !leaves || !argument.empty();
  }

  void change_setting(std::string_view words) {
    const std::string whole(words);
    const std::string setting = lower_case(take_word(words));
    const std::string value = lower_case(words);
    if (setting.empty()) return note(kSettingsHelp);
    if (setting == "system") {
      if (words.empty()) fail(ErrorKind::invalid_argument, "give the text: /set system TEXT");
      conversation_.set_system_prompt(std::string(within_triple_quotes(words).value_or(words)));
      return note("Set the system prompt.");
    }
    if (setting == "parameter") {
      const Json parameter = read_parameter(words);
      GenerateOptions changed = options_;
      read_ollama_options(JsonField(parameter), changed);
      options_ = std::move(changed);
    } else if (setting == "think" && (value == "low" || value == "medium" || value == "high")) {
      flags_.set_thinking(value);
    } else if (setting == "think" && (value.empty() || value == "true" || value == "false")) {
      flags_.set_thinking(value != "false");
    } else if (setting == "nothink" && value.empty()) {
      flags_.set_thinking(false);
    } else if (setting == "format" && value == "json") {
      flags_.ask_for_json(model_);
    } else if (setting == "noformat" && value.empty()) {
      flags_.ask_for_any_text();
    } else {
      fail(ErrorKind::unsupported, "cannot set ", quote(whole), "; there are ", kSettingsHelp);
    }
    note(concat("Set ", whole, '.'));
  }

  /// The flag may stand before the file's name or after it.
  static bool take_force(std::string_view& words) {
    constexpr std::string_view kForce = "--force";
    if (words.substr(0, words.find_first_of(kAsciiSpaces)) == kForce) {
      words.remove_prefix(kForce.size());
    } else if (words.substr(words.find_last_of(kAsciiSpaces) + 1) == kForce) {
      words.remove_suffix(kForce.size());
    } else {
      return false;
    }
    words = trimmed(words);
    return true;
  }

  void use_file(const std::string& command, std::string_view argument) {
    const bool is_forced = command == "/save" && take_force(argument);
    const std::string file = file_name(std::string(argument));
    if (file.empty()) return note(concat("Name a file: ", command, " FILE"));
    if (command == "/save") {
      conversation_.save(file, is_forced);
      return note(concat("Saved ", conversation_.size(), " messages to ", file, '.'));
    }
    const Conversation earlier = std::exchange(conversation_, Conversation::load(file));
    note(concat("Loaded ", conversation_.size(), " messages",
                earlier.has_system_prompt() ? ", in place of the system prompt too." : "."));
  }

  void answer(const std::string& question) {
    warn_unless_utf8(question, "the message", warn);
    const size_t context = session_.info().context;
    const size_t for_answer =
        std::min<size_t>(context / 4, static_cast<size_t>(options_.max_tokens));
    // Each cut makes the session read the rest again, so cut deep.
    const Conversation::View view =
        conversation_.view(model_, modelfile_, question, context - for_answer, context / 2);
    const PreparedChat prepared = model_.prepare_chat(flags_.chat_request(view.messages), context);
    options_.answer_form = prepared.form;
    if (const size_t turns = view.newly_hidden_turns; turns != 0) {
      note(concat("[the context is full: dropped the oldest ",
                  turns == 1 ? "turn" : concat(turns, " turns"), " from it; /save keeps all]"));
    }
    sys::catch_ctrl_c(sys::Interruption::is_only_noted);  // It must not break a write.
    const Answer answer = print_answer(options_, [&](const GenerateOptions& shown) {
      return session_.generate(prepared.prompt, shown);
    });
    if (answer.finish == LACUNA_FINISH_CANCELLED && answer.text.empty()) return;
    if (flags_.text_constraint() && answer.finish != LACUNA_FINISH_CANCELLED &&
        answer.finish != LACUNA_FINISH_STOP) {
      last_cut_ = answer;
    }
    if (answer.finish == LACUNA_FINISH_CONTEXT_FULL) note("[the answer filled the context]");
    if (answer.finish == LACUNA_FINISH_LENGTH) note("[the answer reached its limit; see -n]");
    note(speed_line(answer, session_, has_draft_));
    conversation_.add_turn(view, answer);
  }

  Model model_;
  Session session_;
  Modelfile modelfile_;
  GenerateOptions options_;
  AnswerFlags flags_;
  bool has_draft_;
  Conversation conversation_;
  Answer last_cut_;  ///< Of those to a schema or a grammar.
};

}  // namespace

void chat(const RunArguments& arguments) {
  Chat chat(arguments);
  const LineReader read_line = make_line_reader();
  note(kHelp);
  bool has_failed = false;
  while (const std::optional<std::string> line = read_lines(read_line)) {
    try {
      if (!chat.respond(*line)) break;
    } catch (const std::runtime_error& error) {
      if (std::ferror(stdout) != 0) throw;
      complain(error);
      has_failed = true;
    }
  }
  // A person has seen the error and gone on, but a script knows only the status.
  if (sys::is_terminal(stdin)) return;
  chat.expect_whole_answers();
  if (has_failed)
    fail(ErrorKind::invalid_argument, "not every line of the input could be carried out");
}

}  // namespace lacuna

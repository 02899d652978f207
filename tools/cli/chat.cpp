#include <algorithm>

#include "formats/base/ascii.h"
#include "formats/base/text_file.h"
#include "tools/cli/answering.h"
#include "tools/cli/conversation.h"
#include "tools/cli/inputs.h"
#include "tools/cli/line_reader.h"
#include "tools/cli/speed_line.h"
#include "tools/suggestion.h"
#include "tools/system/system.h"

namespace lacuna {
namespace {

constexpr const char* kHelp =
    "/reset forgets the conversation, /save FILE and /load FILE keep it, /exit or Ctrl-D ends.\n"
    "Ctrl-C stops an answer. A \\ at the end of a line continues the message, and // sends a "
    "/word.";

std::optional<std::string> read_lines(const LineReader& read_line) {
  sys::catch_ctrl_c(sys::Interruption::ends_reading);
  std::optional<std::string> message = read_line();
  while (message && message->ends_with('\\')) {
    message->back() = '\n';
    *message += read_line().value_or("");
  }
  return sys::has_seen_ctrl_c() ? "" : message;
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
        options_(generate_options(model_, arguments.sampling)),
        flags_(model_, arguments.constraint),
        has_draft_(arguments.model.draft) {
    // A model that cannot chat should say so before the user types.
    std::ignore = model_.render_chat({{"user", "Hello"}});
    if (arguments.system) conversation_.add({"system", *arguments.system});
    options_.is_answer = 1;
    options_.is_cancelled = sys::has_seen_ctrl_c;
  }

  /// A script must not take an answer for whole that was not.
  void expect_whole_answers() const { expect_whole(last_cut_, flags_); }

  /// False if the user wants to leave.
  bool respond(const std::string& line) {
    const std::string_view text = trimmed(line);
    const std::string word(text.substr(0, text.find_first_of(kAsciiSpaces)));
    if (text.empty()) return true;
    if (looks_like_command(word) && text.find('\n') == std::string::npos) {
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
    } else if (!leaves && !helps && command != "/reset") {
      note(concat("Unknown command ", quote(command),
                  did_you_mean(command, {"/exit", "/help", "/load", "/quit", "/reset", "/save"}),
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
        conversation_.view(model_, question, context - for_answer, context / 2);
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
    if (answer.finish != LACUNA_FINISH_CANCELLED && answer.finish != LACUNA_FINISH_STOP) {
      last_cut_ = answer;
    }
    if (answer.finish == LACUNA_FINISH_CONTEXT_FULL) note("[the answer filled the context]");
    if (answer.finish == LACUNA_FINISH_LENGTH) note("[the answer reached its limit; see -n]");
    note(speed_line(answer, session_, has_draft_));
    conversation_.add_turn(view, answer);
  }

  Model model_;
  Session session_;
  GenerateOptions options_;
  AnswerFlags flags_;
  bool has_draft_;
  Conversation conversation_;
  Answer last_cut_;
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
  chat.expect_whole_answers();
  // A person has seen the error and gone on, but a script knows only the status.
  if (has_failed && !sys::is_terminal(stdin)) {
    fail(ErrorKind::invalid_argument, "not every line of the input could be carried out");
  }
}

}  // namespace lacuna

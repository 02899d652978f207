#include "tools/cli/line_reader.h"

#ifdef LACUNA_HAS_LIBEDIT
#include <histedit.h>
#include <langinfo.h>
#endif

#include <cerrno>
#include <clocale>
#include <cstdio>
#include <memory>

#include "formats/base/error.h"
#include "formats/base/text_file.h"
#include "tools/system/system.h"

namespace lacuna {
namespace {

std::optional<std::string> read_plain_line(const char* prompt, bool is_terminal) {
  if (is_terminal) sys::write_text(stderr, prompt);
  std::string line;
  for (int byte = sys::read_byte(); byte != '\n'; byte = sys::read_byte()) {
    if (byte == EOF && errno == EINTR) return "";
    if (byte == EOF) return line.empty() ? std::nullopt : std::optional(line);
    if (line.size() == kMaxTextFileBytes) {
      fail(ErrorKind::invalid_argument, "a line is over the limit of ", line.size(), " bytes");
    }
    line += static_cast<char>(byte);
  }
  if (line.ends_with('\r')) line.pop_back();
  return line.starts_with("\xEF\xBB\xBF") ? line.substr(3) : line;
}

#ifdef LACUNA_HAS_LIBEDIT
unsigned char insert_paste(EditLine* editor, int /*key*/) {
  constexpr std::wstring_view kEnd = L"\033[201~";
  std::wstring text;
  for (wchar_t character = 0; !text.ends_with(kEnd);) {
    if (el_wgetc(editor, &character) != 1) return CC_ERROR;
    text += character == L'\r' ? L'\n' : character;
  }
  text.resize(text.size() - kEnd.size());
  el_winsertstr(editor, text.c_str());
  return CC_REFRESH;
}

char* prompt_of(EditLine* editor) {
  void* prompt = nullptr;
  el_get(editor, EL_CLIENTDATA, &prompt);
  return static_cast<char*>(prompt);
}

class Editor {
 public:
  Editor() {
    HistEvent event;
    history(history_.get(), &event, H_SETSIZE, 1000);
    el_set(editor_.get(), EL_EDITOR, "emacs");
    el_set(editor_.get(), EL_HIST, history, history_.get());
    el_set(editor_.get(), EL_PROMPT, prompt_of);
    el_set(editor_.get(), EL_SIGNAL, 1);
    el_set(editor_.get(), EL_ADDFN, "paste", "Insert pasted text", insert_paste);
    for (const auto& [keys, action] : {std::pair("\033[200~", "paste"),
                                       {"\033[1;5D", "ed-prev-word"},
                                       {"\033[1;3D", "ed-prev-word"},
                                       {"\033[1;5C", "em-next-word"},
                                       {"\033[1;3C", "em-next-word"},
                                       {"\033[3~", "ed-delete-next-char"},
                                       {"\033[1~", "ed-move-to-beg"},
                                       {"\033[4~", "ed-move-to-end"}}) {
      el_set(editor_.get(), EL_BIND, keys, action, nullptr);
    }
  }

  std::optional<std::string> read(const char* prompt) {
    el_set(editor_.get(), EL_CLIENTDATA, prompt);
    int count = 0;
    // Asks the terminal to mark what is pasted, so that its line ends send nothing.
    std::ignore = std::fputs("\033[?2004h", stderr);
    const char* text = el_gets(editor_.get(), &count);
    const bool is_cut_short = count < 0 && errno == EINTR;
    std::ignore = std::fputs("\033[?2004l", stderr);
    if (text == nullptr) {
      std::ignore = std::fputs("\n", stderr);
      return is_cut_short ? std::optional<std::string>("") : std::nullopt;
    }
    std::string line = text;
    if (line.ends_with('\n')) line.pop_back();
    HistEvent event;
    if (!line.empty()) history(history_.get(), &event, H_ENTER, line.c_str());
    return line;
  }

 private:
  std::unique_ptr<History, void (*)(History*)> history_{history_init(), history_end};
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_{el_init("lacuna", stdin, stderr, stderr),
                                                         el_end};
};
#endif

}  // namespace

LineReader make_line_reader() {
  const bool is_terminal = sys::is_terminal(stdin);
#ifdef LACUNA_HAS_LIBEDIT
  if (is_terminal && sys::is_terminal(stderr)) {
    // In any other locale, libedit drops what is not ASCII.
    std::ignore = std::setlocale(LC_CTYPE, "");
    if (std::string_view(nl_langinfo(CODESET)) != "UTF-8") {
      std::ignore = std::setlocale(LC_CTYPE, "C.UTF-8");
    }
    return
        [editor = std::make_shared<Editor>()](const char* prompt) { return editor->read(prompt); };
  }
#endif
  return [is_terminal](const char* prompt) { return read_plain_line(prompt, is_terminal); };
}

}  // namespace lacuna

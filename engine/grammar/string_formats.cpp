#include "engine/grammar/string_formats.h"

#include "formats/base/error.h"

namespace lacuna {
namespace {

/// In a pattern, <name> stands for another row. Rows with a capital are only such parts.
constexpr std::pair<std::string_view, std::string_view> kStringFormats[] = {
    {"date", R"((?!0000)(\d{4}-<Day>|<LeapYear>-02-29))"},
    {"Day", R"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"},
    {"LeapYear", R"(\d\d<Fourth>|<Fourth>00)"},
    {"Fourth", "0[48]|[2468][048]|[13579][26]"},
    {"time", "<Minute><Second>(Z|[+-]<Minute>)"},
    {"LocalTime", "<Minute><Second>?"},
    {"Second", R"(:[0-5]\d(\.\d{1,9})?)"},
    {"Minute", R"(([01]\d|2[0-3]):[0-5]\d)"},
    {"date-time", "<date>T<time>"},
    {"duration", R"(P(\d{1,4}W|(?!$)(\d{1,4}Y)?(\d{1,4}M)?(\d{1,5}D)?(T(?!$)<Span>)?))"},
    {"Span", R"((\d{1,5}H)?(\d{1,5}M)?(\d{1,5}(\.\d{1,6})?S)?)"},
    {"uuid", "<Hex>{8}-(<Hex>{4}-){3}<Hex>{12}"},
    {"uuid1", "<UuidStart>1<UuidEnd>"},
    {"uuid3", "<UuidStart>3<UuidEnd>"},
    {"uuid4", "<UuidStart>4<UuidEnd>"},
    {"uuid5", "<UuidStart>5<UuidEnd>"},
    {"uuid6", "<UuidStart>6<UuidEnd>"},
    {"uuid7", "<UuidStart>7<UuidEnd>"},
    {"uuid8", "<UuidStart>8<UuidEnd>"},
    {"UuidStart", "<Hex>{8}-<Hex>{4}-"},
    {"UuidEnd", "<Hex>{3}-[89abAB]<Hex>{3}-<Hex>{12}"},
    {"Hex", "[0-9a-fA-F]"},
    {"ipv4", R"((<Octet>\.){3}<Octet>)"},
    {"Octet", R"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"},
    // At most seven groups stand around a "::".
    {"ipv6", "(<Group>:){7}<Group>|(?!:*<Group>(:+<Group>){7})<Groups>::<Groups>"},
    {"Groups", "(<Group>(:<Group>){0,6})?"},
    {"Group", "<Hex>{1,4}"},
    {"ipvanyaddress", "<ipv4>|<ipv6>"},
    {"hostname", R"((<Label>\.){0,4}<LastLabel>)"},
    // A double hyphen would have to be Punycode, and a last label of digits an address.
    {"Label", "[a-zA-Z0-9](-?[a-zA-Z0-9]){0,24}"},
    {"LastLabel", "[a-zA-Z](-?[a-zA-Z0-9]){0,24}"},
    {"email", R"((?=[^@]{1,64}@)<Atom>(\.<Atom>)*@(?!.*\.<Reserved>$)(<Label>\.){1,3}[a-z]{2,18})"},
    {"Atom", R"([\w%+'-]+)"},
    {"Reserved", "arpa|invalid|local|localhost|onion|test"},
    {"uri",
     R"((?!file:)[a-z][a-z0-9+.-]{0,15}://<Place>|file:///<Path>|(mailto|urn|tel):\w<Path>)"},
    {"WebAddress", "https?://<Place>"},
    {"Place", R"((<hostname>|<ipv4>)(:<Port>)?([/?]<Path>)?(#<Path>)?)"},
    {"Port", R"([1-5]?\d{1,4}|6[0-4]\d{3})"},
    {"Path", R"(([\w.~!$&'()*+,;=:@/?-]|%<Hex>{2}){0,500})"},
    {"uri-reference", R"(<uri>|(?!//|[^/?#]*:)<Path>(#<Path>)?)"},
    {"uri-template", R"(([\w.~!$&()*+,;=:@/?#-]|%<Hex>{2}|\{[+#./;?&]?\w+\*?(,\w+\*?)*\})*)"},
    // Of the international forms, only those in ASCII are written.
    {"idn-hostname", "<hostname>"},
    {"idn-email", "<email>"},
    {"iri", "<uri>"},
    {"iri-reference", "<uri-reference>"},
    {"json-pointer", "(/([^/~]|~[01])*)*"},
    {"relative-json-pointer", R"([1-9]?\d(#|<json-pointer>))"},
    {"regex", R"((<Piece>|\((\?:)?<Piece>*\)<Times>)*)"},
    {"Piece", R"([|^$]|([^\\()[\]{}*+?|^$]|<Escape>|\[\^?<Member>+-?\])<Times>)"},
    {"Member", R"(a-[fz]|A-[FZ]|[01]-9|[\w .,:;/@#%+*?!=]|<Escape>)"},
    {"Escape", R"(\\[dDsSwWnrt\\()[\]{}*+?|^$./])"},
    {"Times", R"(([*+?]|\{\d{1,2},?\}|\{[01],[1-9]\d?\}|\{\d,[1-9]\d\})?)"},
    {"base64", "([a-zA-Z0-9+/]{4})*([a-zA-Z0-9+/]{2}[a-zA-Z0-9+/=]=)?"},
    {"base64url", R"(([\w-]{4})*([\w-]{2}[\w=-]=)?)"},
    // These only say what a text is for.
    {"password", "[^]*"},
    {"binary", "[^]*"},
    {"path", "[^]*"},
};

std::optional<std::string> expand_format(std::string_view name) {
  for (auto [row, pattern] : kStringFormats) {
    if (row != name) continue;
    std::string expanded = "(";
    for (size_t open = pattern.find('<'); open != std::string::npos; open = pattern.find('<')) {
      const size_t close = pattern.find('>');
      expanded += pattern.substr(0, open);
      expanded += expand_format(pattern.substr(open + 1, close - open - 1)).value_or("");
      pattern.remove_prefix(close + 1);
    }
    return concat(expanded, pattern, ')');
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> pattern_of_format(const Schema& schema) {
  std::string_view name = *schema.format;
  if (name.empty() || name[0] < 'a') return std::nullopt;
  // This length is all that tells pydantic's HttpUrl from any other URL.
  constexpr uint32_t kHttpUrlLength = 2083;
  if (name == "uri" && schema.length.most == kHttpUrlLength) name = "WebAddress";
  // zod's time has no zone, and its pattern says so.
  if (name == "time" && schema.pattern != nullptr &&
      schema.pattern->starts_with(R"(^(?:[01]\d|2[0-3]):)") && schema.pattern->ends_with('$') &&
      schema.pattern->find('Z') == std::string::npos) {
    name = "LocalTime";
  }
  const std::optional<std::string> pattern = expand_format(name);
  if (!pattern) return std::nullopt;
  return concat('^', *pattern, '$');
}

}  // namespace lacuna

// tests/outside holds real templates, and each construct, against transformers.
#include "engine/chat/chat_template.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

MarkedText render(const std::string& source, const std::string& content = "hi") {
  return ChatTemplate(source, {}).render(std::vector<ChatMessage>{{"user", content}});
}

std::string refusal(const std::string& source) {
  return error_of([&] { render(source); });
}

TEST(Template, AUsersTextIsNeverTemplateCode) {
  EXPECT_EQ(render("{{ messages[0].content }}", "{{ 1 + 1 }}").text(), "{{ 1 + 1 }}");
}

TEST(Template, AUsersTextStaysMarkedThroughEveryOperation) {
  for (const char* use : {"c", "c | trim", "c ~ ''", "c[0:]", "c.split('!') | join", "c | lower",
                          "c.replace('z', 'y')", "c.strip()", "c | string", "c | list | join"}) {
    const MarkedText text =
        render(std::string("{% set c = messages[0].content %}[{{ ") + use + " }}]", "<x>");
    EXPECT_EQ(text.text(), "[<x>]") << use;
    EXPECT_FALSE(text.has_user_text(0, 1)) << use;
    EXPECT_TRUE(text.has_user_text(1, 1)) << use;
    EXPECT_EQ(text.end_of_run(1), 4U) << use;
  }
  EXPECT_TRUE(render("{{ messages | tojson }}").has_user_text());
}

TEST(Template, TakesNoneAsNoItemsAndIntegersAsKeys) {
  EXPECT_EQ(render("{{ tools | selectattr('type') | list }}{{ {1: 'a', '1': 'b'}[1] }}").text(),
            "[]a");
}

TEST(Template, RefusesWhatItLacksByName) {
  EXPECT_THAT(refusal("{% include 'other' %}"), HasSubstr("include"));
  EXPECT_THAT(refusal("{{ 'a' | wordwrap }}"), HasSubstr("wordwrap"));
  EXPECT_THAT(refusal("{{ 'a'.zfill(3) }}"), HasSubstr("zfill"));
  EXPECT_THAT(refusal("{{ raise_exception('no system role') }}"), HasSubstr("no system role"));
}

TEST(Template, LimitsStepsOutputAndDepth) {
  const std::string loop = "{% for i in range(9000) %}";
  for (const std::string& source :
       {concat(loop, loop, loop, "{% endfor %}{% endfor %}{% endfor %}"),
        "{% set n = namespace(s='x') %}" + loop + "{% set n.s = n.s + n.s %}{% endfor %}",
        std::string("{{ 'x' * 2000000000 }}"),
        std::string("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"),
        "{{ " + std::string(50'000, '(') + " }}"}) {
    EXPECT_THAT(refusal(source), testing::AnyOf(HasSubstr("limit"), HasSubstr("deep")))
        << source.substr(0, 60);
  }
}

}  // namespace
}  // namespace lacuna

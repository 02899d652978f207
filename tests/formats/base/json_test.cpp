#include <cmath>

#include "formats/base/json_field.h"
#include "formats/base/text_file.h"
#include "formats/base/utf8.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

using namespace std::string_literals;

TEST(Json, RefusesDeepNestingWithoutRecursing) {
  EXPECT_THAT(error_of([] { Json::parse(std::string(200'000, '[')); }), HasSubstr("depth"));
}

TEST(Json, NamesTheFieldOfAWrongType) {
  const Json json = Json::parse(R"({"config": {"hidden_size": "8"}})");
  EXPECT_THAT(error_of([&] { std::ignore = JsonField(json)["config"]["hidden_size"].count(1, 9); }),
              HasSubstr("config.hidden_size"));
}

TEST(Json, AcceptsAByteOrderMarkAndAnySpellingOfANumber) {
  const Json json = Json::parse("\xEF\xBB\xBF[1e4,\r\n10000.0, 10000]");
  for (const JsonField& item : JsonField(json).items()) EXPECT_EQ(item.count(0, 20000), 10000U);
}

TEST(Json, ReadsDoublesBackExactly) {
  std::mt19937 random = seeded(1);
  for (int i = 0; i < 5000; ++i) {
    const auto value = std::bit_cast<double>(uint64_t{random()} << 32 | random());
    if (!std::isfinite(value)) continue;
    const Json json = Json::parse(Json(value).dump());
    ASSERT_EQ(JsonField(json).number(), value);
  }
}

TEST(Json, WritesInfinityAsValidJson) {
  EXPECT_EQ(Json(Json::Array{-HUGE_VAL, 0.5}).dump(), "[null,0.5]");
}

TEST(Json, RefusesWhatIsNotJson) {
  for (const std::string& text : {""s, "{"s, "[1,]"s, "{} x"s, "[1]\0[2]"s, "1e999"s}) {
    EXPECT_NE(error_of([&] { Json::parse(text); }), "no error") << text;
  }
}

TEST(TextFile, IsTheSameHoweverItWasSaved) {
  const std::string text = "\xC3\xA9\xF0\x9F\x98\x80\r\n";
  EXPECT_EQ(decode_text("\xEF\xBB\xBF" + text), text);
  EXPECT_EQ(decode_text("\xFF\xFE\xE9\0\x3D\xD8\0\xDE\r\0\n\0"s), text);
  EXPECT_EQ(decode_text("\xFE\xFF\0\xE9\xD8\x3D\xDE\0\0\r\0\n"s), text);
  EXPECT_EQ(with_plain_line_ends("a\r\nb\rc\r"), "a\nb\rc\r");
}

TEST(TextFile, RefusesOnePastTheLimit) {
  const TemporaryFolder folder;
  EXPECT_THAT(error_of([&] { read_text_file(folder.write("a", "12345"), 4); }), HasSubstr("limit"));
}

TEST(Utf8, ReplacesEachBadSequenceOnce) {
  EXPECT_EQ(repair_utf8("a\xF0\x9F"), "a\xEF\xBF\xBD");
  EXPECT_EQ(repair_utf8("\xC0\x80"), "\xEF\xBF\xBD\xEF\xBF\xBD");
  EXPECT_EQ(valid_utf8_prefix("ab\xED\xA0\x80"), 2U);
}

}  // namespace
}  // namespace lacuna

// Column files with ids, with quotes, and with lines that could be something else.

#include "data_fixture.h"

namespace peertrain::trainer {
namespace {

TEST_CASE_METHOD(DataFixture, "Ids are not words, and divide sentences") {
  const std::string bytes =
      GENERATE("sentence_id\twords\tlabels\n0\tAnna\tB-PER\n0\tis\tO\n1\tBo\tI-PER\n1\tis\tO\n",
               "id\ttoken\ttag\n100\tAnna\tB-PER\n100\tis\tO\n101\tBo\tB-PER\n101\tis\tO\n",
               "word tag sent_id\nAnna B-PER a\nis O a\nBo B-PER b\nis O b\n",
               "1-1\tAnna\tB-PER\n1-2\tis\tO\n2-1\tBo\tB-PER\n2-2\tis\tO\n",
               "doc1\t1\tAnna\tB-PER\ndoc1\t2\tis\tO\ndoc1\t1\tBo\tB-PER\ndoc1\t2\tis\tO\n",
               "Anna 0 4 B-PER\nis 5 7 O\n\nBo 8 10 B-PER\nis 11 13 O\n",
               ",sentence,word,tag\n0,1,Anna,B-PER\n1,1,is,O\n2,2,Bo,B-PER\n3,2,is,O\n",
               "Sentence #,Word,Tag\nSentence: 1,Anna,B-PER\n,is,O\nSentence: 2,Bo,B-PER\n,is,O\n");
  CHECK(Shows(bytes) == Strings{"[Anna]PER is ¶ [Bo]PER is ¶"});
  CHECK(flaws.Describe().empty());
}

TEST_CASE_METHOD(DataFixture, "Ten sentence ids make a document, and errors keep their lines") {
  std::string bytes = "sentence,word,pos,tag\n";
  for (int i = 1; i <= 11; ++i) absl::StrAppend(&bytes, i, ",w", i, ",NN,O\n");
  const Strings docs = Shows(bytes);
  REQUIRE(docs.size() == 2);
  CHECK(docs[1] == "w11/NN ¶");
  CheckBadInput(Read(bytes + "12,a,NN,X\n"), R"(line 13: "X", in column 4)");
}

TEST_CASE_METHOD(DataFixture, "Words that could be ids are pointed out") {
  CHECK(Shows("9f a O\n3c b O\n") == Strings{"9f/a 3c/b ¶"});
  CHECK(flaws.column_choices.count == 1);
}

TEST_CASE_METHOD(DataFixture, "Columns may be saved by a CSV writer") {
  const std::string bytes =
      GENERATE("a\tB-X\n\"\"\"\"\tO\n\n,\tO\n", "a,B-X\n\"\"\"\",O\n,\n\",\",O\n",
               "word;tag\na;B-X\n\"\"\"\";O\n\n,;O\n", "a, B-X\n\"\"\"\", O\n\n\",\", O\n",
               "\"a\"\t\"B-X\"\n\"\"\"\"\t\"O\"\n\"\"\t\"\"\n\",\"\t\"O\"\n",
               "\"a\" \"B-X\"\n\"\"\"\" \"O\"\n\n\",\" \"O\"\n");
  CHECK(Shows(bytes) == Strings{"[a]X \" ¶ , ¶"});
}

TEST_CASE_METHOD(DataFixture, "Quotes are characters in columns that no CSV writer saved") {
  CHECK(Shows("\"\"\"\"\tO\n\"\tO\n", 0) == Strings{"\"\"\"\" \""});
  CheckBadInput(Read("a,B-X\nb,O\n1,000,O\n"), "line 3: \"1,000,O\" is no row of 2 fields");
}

TEST_CASE_METHOD(DataFixture, "A line with # is a word, an error, or counted") {
  CHECK(Shows("I O\ndo O\n#Paris LOC\n#Ada PER\n# note\n#tag\nRome LOC\n", kEntities) ==
        Strings{"I do [#Paris]LOC [#Ada]PER [Rome]LOC"});
  CHECK(flaws.skipped_lines.count == 2);
  CheckBadInput(Read("a NN B-X\nb NN O\n# O\nc NN O\n"), R"(line 3: "# O" has no column 3)");
}

TEST_CASE_METHOD(DataFixture, "Prose whose last words look like tags is not columns") {
  const std::string text =
      GENERATE("Please check my e-mail", "Send an e-mail\nBuy an e-book",
               "Order an e-bike\nMake a U-turn\nCall Anna Smith", "Take the I-95");
  Strings lines;
  for (const AnnotatedDoc& doc : Unwrap(Read(text, "a.txt"))) lines.push_back(doc.source.text);
  CHECK(absl::StrJoin(lines, "\n") == text);
  CHECK(Show(Unwrap(Read("Anna b-per\n", "a.iob")), kEntities) == Strings{"[Anna]per"});
}

}  // namespace
}  // namespace peertrain::trainer

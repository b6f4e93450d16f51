// Tables whose rows or columns could be taken for something else.

#include "data_fixture.h"

namespace peertrain::trainer {
namespace {

TEST_CASE_METHOD(DataFixture, "Neither a row nor prose is taken for a header") {
  CheckBadInput(Read("Description,Type\nIt fails,bug\nHow?,question\n", "a.csv"),
                R"(line 1: "Description,Type" is no header)");
  CHECK(Shows("We need to talk, question, topic\nsee you, ok, bye\n").size() == 2);
  CHECK(Shows("Export,\ntext, label\na, x\n", kCats) == Strings{"a x=1 rest=0"});
  CHECK(flaws.skipped_lines.count == 1);
}

TEST_CASE_METHOD(DataFixture, "A quote in a file with tabs does not swallow rows") {
  const std::string rows = "\"a\tx\nb\tx\nc\"\ty\n";
  CHECK(Shows("text\tlabel\n" + rows + "\"d\"\ty\n", 0) ==
        Strings{"\"~ a", "b", "c~ \"", "\"~ d~ \""});
  CHECK(Shows("text\tlabel\n\"a\nb\"\tx\n\"c\"\"\"\ty\n", 0) == Strings{"a~ \n~ b", "c~ \""});
  CheckBadInput(Read("text\tlabel\n\"a\nb\"\tx\n" + rows), "line 4: a quote opens here");
}

TEST_CASE_METHOD(DataFixture, "A choice among columns is told") {
  CHECK(Shows("text,sport,topic,rain\na,1,0,0\n", kCats) == Strings{"a sport=1 topic=0 rain=0"});
  CHECK(flaws.column_choices.count == 1);
  CHECK(Show(Unwrap(Read("review,stars,ok\na,5,true\nb,3,no\n", "a.csv")), kCats) ==
        Strings{"a ok=1", "b ok=0"});
  CHECK(flaws.column_choices.examples.at(0).find(
            R"("review", and the categories are "ok". Not read: "stars")") != std::string::npos);
  Shows("id,text,label\n1,a,x\n");
  CHECK(flaws.Describe().empty());
  CheckBadInput(Read("sentence,word,tag\n1,a,DT\n1,b,NN\n"), "each row seems to be a word");
}

TEST_CASE_METHOD(DataFixture, "NaN is no category, and 1.0 is 1") {
  CHECK(Shows("text,label\na,1\nb,1.0\nc,NaN\nd,NA\n", kCats) ==
        Strings{"a 1=1 rest=0", "b 1=1 rest=0", "c", "d"});
  CHECK(flaws.missing_labels.count == 2);
}

TEST_CASE_METHOD(DataFixture, "A row with # is a document, an error, or counted") {
  CHECK(Shows("text,label\n# note\n# of items,x\n", kCats) == Strings{"# of items x=1 rest=0"});
  CHECK(flaws.skipped_lines.count == 1);
  CheckBadInput(Read("text,label\na,x\n#blessed\n"), "line 3: the row has 1 field");
  CheckBadInput(Read("text,label\n# by Ann, 2024\n"), "could be a comment or a row");
}

TEST_CASE_METHOD(DataFixture, "For predictions, every row is a document") {
  options.text_only = true;
  CHECK(Show(Unwrap(Read("text\na\n\"\"\n\ntext\nb\n", "a.csv")), 0) ==
        Strings{"a", "", "", "text", "b"});
  CHECK(Shows("text,label\na,x\n,\n\nb,\n", 0) == Strings{"a", "", "b"});
}

}  // namespace
}  // namespace peertrain::trainer

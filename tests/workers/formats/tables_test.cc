// CoNLL columns, CoNLL-U and CSV.

#include "data_fixture.h"

namespace peertrain::trainer {
namespace {

TEST_CASE_METHOD(DataFixture, "The columns of words and tags are found in each common layout") {
  const std::string bytes = GENERATE(
      "New\tB-LOC\nYork\tI-LOC\n#\tO\n", "token tag\nNew B-LOC\nYork E-LOC\n# O\n# a comment\n",
      "New NNP B-NP I-LOC\nYork NNP I-NP I-LOC\n# # O O\n",
      "# text = New York #\n1\tNew\tB-LOC\t-\tann\n2\tYork\tI-LOC\t-\t\n3\t#\tO\t-\t-\n",
      "New\tB-LOC\tO\t\nYork I-LOC\tO\n#\tO\tO\n", "B-LOC\tNew\nI-LOC\tYork\nO\t#\n",
      "New|NNP|B-LOC York|NNP|I-LOC #|#|O\n");
  CHECK(Shows(bytes, kEntities) == Strings{"[New York]LOC #"});
}

TEST_CASE_METHOD(DataFixture, "Tags may lack a prefix or a label, and words may be odd") {
  CHECK(Shows("a O\nb PERSON\nc PERSON\nd O\ne O\n", kEntities) == Strings{"a [b c]PERSON d e"});
  CHECK(Shows("a B\nb I\nc O\n", kEntities) == Strings{"[a b]ENTITY c"});
  CHECK(Shows("a b\tS-X\n \tO\nc\t-\n\xEF\xBB\xBF\tO\n", kEntities) ==
        Strings{"[a b]X c? \xEF\xBB\xBF"});
  CHECK(flaws.blank_words.count == 1);
  CHECK(Shows("a I-X\n\nb I-X\n", kEntities | kSentences) == Strings{"[a]X ¶ [b]X ¶"});
}

TEST_CASE_METHOD(DataFixture,
                 "Ten sentences make a document, unless marks or layers say otherwise") {
  const auto sizes = [&](const std::string& sentence, const std::string& end = "") {
    std::vector<size_t> found;
    for (const AnnotatedDoc& doc :
         Unwrap(Read(absl::StrJoin(Strings(12, sentence), "\n\n") + end))) {
      found.push_back(doc.sentence_starts.size());
    }
    return absl::StrJoin(found, " ");
  };
  CHECK(sizes("a O") == "10 2");
  CHECK(sizes("a O", "\n-DOCSTART- O\nb O") == "12 1");
  CHECK(sizes("a\tO\tB-X\tO\t\nb\tO\tI-X\tO\t") == "12");
  CHECK(flaws.nested_spans.count == 12);
}

TEST_CASE_METHOD(DataFixture, "A wrong row is refused with its line") {
  CheckBadInput(Read("a O\nb B-X\nc X-Y\n"), R"(line 3: "X-Y", in column 2, is no entity tag)");
  CheckBadInput(Read("a\tO\nb\tB-X\n\n#c\tPER\n"), R"(line 4: "PER", in column 2)");
  CheckBadInput(Read("a O\nb B-X\nc\n"), R"(line 3: "c" has no column 2)");
  CheckBadInput(Read("a O\nb O\nc B-X d I-X\n"), "line 3: \"c B-X d I-X\" has two words");
  const std::string row = "1 a _ X _ _ 0 _ _ _\n";
  CheckBadInput(Read(row + row), R"(line 2: the ID is "1" where 2 is due)");
  CheckBadInput(Read(row + "\n" + row + "2 b _\n"), "line 4: it has 3 columns");
  CheckBadInput(Read("1-2 ab _ _ _ _ _ _ _ _\n" + row), "the sentence ends before word 2");
}

TEST_CASE_METHOD(DataFixture,
                 "CoNLL-U's multiword tokens are split only where they spell the text") {
  CHECK(Shows("1-2 don't _ _ _ _ _ _ _ _\n"
              "1 do _ AUX VBP _ 0 _ _ _\n"
              "2 n't _ PART _ Number=Sing|NumType=b,a 1 _ _ _\n"
              "2.1 ghost _ X _ _ _ _ _ _\n"
              "3-4 du _ _ _ _ _ _ _ SpaceAfter=No\n"
              "3 de _ ADP _ _ 5 _ _ _\n"
              "4 le _ DET _ Definite=Def 5 _ _ _\n"
              "5 x _ NN _ odd 1 _ _ _\n"
              "6 y _ _ _ _ 1 _ _ _\n",
              kTags | kMorphs) == Strings{"do/VBP/AUX/_~ n't/PART/PART/NumType=a,b|Number=Sing "
                                          "du/ADP_DET/ADP/Definite=Def~ x/NN// y///"});
  CHECK(flaws.unknown_pos.count == 1);
  CHECK(flaws.malformed_features.count == 1);
}

TEST_CASE_METHOD(DataFixture, "CoNLL-U has entities only if some word names one") {
  const std::string first = "1 a _ X _ _ 0 _ _ _\n2 b _ X _ _ 0 _ _ ";
  CHECK(Shows(first + "Gloss=B-X", kEntities) == Strings{"a? b?"});
  CHECK(Shows(first + GENERATE("B-X", "name=U-X", "A=b|NER=B-X"), kEntities) == Strings{"a [b]X"});
}

TEST_CASE_METHOD(DataFixture, "CSV's categories are a label, a list, or a column each") {
  CHECK(Shows("Export\n\nlabel;text;\nx;\"a\n\"\"b\";\n;;\n# note\n ;#c;\nlabel;text;\n", kCats) ==
        Strings{"a~ \n~ \"~ b x=1 rest=0", "#~ c"});
  CHECK(Shows("text,labels\na,\"['x', 'y']\"\nb,x|z\nc,[]\n", kCats) ==
        Strings{"a x=1 y=1 rest=0", "b x=1 z=1 rest=0", "c rest=0"});
  CHECK(Shows("id;text;x;y;by\n0;a;0,5;;Ada\n1;b;TRUE;0;Bo\n", kCats) ==
        Strings{"a x=0.5", "b x=1 y=0"});
  CHECK(Shows("text,genre,notes\na,x,\n", kCats) == Strings{"a x=1 rest=0"});
  CHECK(Shows("sentence\tlabel\n\"a\" b\t0\n", kCats) == Strings{"\"~ a~ \" b 0=1 rest=0"});
}

TEST_CASE_METHOD(DataFixture, "A wrong or ambiguous table is refused with its line") {
  CheckBadInput(Read("text,label\n\"a\nb\",x\nc,d,x\n"),
                "line 4: the row has 3 fields, and the header 2");
  CheckBadInput(Read("text,label\na,x\n\"b,x\nc,x\n"), "line 3: a quote is never closed");
  CheckBadInput(Read("text,label\n\"a\" b,x\n"), "line 2: text follows a closing quote");
  CheckBadInput(Read("text,x\na,1\nb,0\nc,7\n"),
                R"(line 4: "7", in the column of the category "x")");
  CheckBadInput(Read("text,topic,intent\n"), R"(either of the columns "topic" and "intent")");
}

}  // namespace
}  // namespace peertrain::trainer

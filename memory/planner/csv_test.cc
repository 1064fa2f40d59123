#include "berth/memory/planner/csv.h"

#include <string>
#include <vector>

#include "berth/base/status_matchers.h"

namespace berth::planner {
namespace {

std::string Rewritten(std::string_view text) {
  const absl::StatusOr<BufferTable> table = ParseCsv(text);
  if (!table.ok()) return std::string(table.status().message());
  return FormatCsv(*table, std::vector<uint64_t>(table->ids.size(), 7));
}

TEST(CsvTest, ReadsFilesAsPeopleSaveThem) {
  for (const char* text : {
           "id,lower,upper,size\na,0,3,4\nb,3,9,16\n",
           "\xEF\xBB\xBFid,lower,upper,size\r\na,0,3,4\r\nb,3,9,16",
           "id,lower,upper,size\ra,0,3,4\rb,3,9,16\r",
           "Size, Upper ,note,ID,LOWER\n4,3,\"x,\ny\",a,0\n\n,,,,\n16 ,9,,b,3,,\n",
           "Buffers, by size;;;\n\nid;lower;upper;size\na;0;3;4,0\nb;3;9;16,00\n",
           "A 12\" title\n\tid\tlower\tupper\tsize\n\ta\t0\t3\t4.0\n\tb\t3\t9\t16\n",
           "sep=,\n\"id\",\"lower\",\"upper\",\"size\"\n\"a\",\"0\",\"3\",\"4\"\nb, \"3\" ,9,16\n",
           "id,lower,upper,size,alignment,offset\na,0,3,4,,0\nb,3,9,16,1,0\n",
           "buffer,start,end,size\na,0,2,4\nb,3,8,16\n",
           "Buffer ID,begin,upper,Size (bytes),hint,gaps\na,0,3,4,-1,\nb,3,9,16,,\n",
           "buffer,id,lower,upper,end,size\nx,a,0,3,50,4\ny,b,3,9,50,16\n",
       }) {
    EXPECT_EQ(Rewritten(text), "id,lower,upper,size,offset\na,0,3,4,7\nb,3,9,16,7\n") << text;
  }
}

TEST(CsvTest, ReadsThousandsCommasUnlessTheyMayBeDecimal) {
  EXPECT_EQ(ParseCsv("id,lower,upper,size\na,0,1,\"1,048,576\"")->problem.buffers[0].size, 1048576);
  EXPECT_THAT(ParseCsv("id;lower;upper;size\na;0;1;1,000"),
              StatusIs(absl::StatusCode::kInvalidArgument, "line 2: size is '1,000'"));
}

TEST(CsvTest, ReadsEverySpellingThatIsExact) {
  for (const std::string size : {"802816.000000", "8.028160000000000000e+05", "8,02816E+05",
                                 "802816E+00", "802 816", "802\u00A0816,00", "802\u202F816"}) {
    EXPECT_EQ(Rewritten("id;lower;upper;size\na;0;1;" + size),
              "id,lower,upper,size,offset\na,0,1,802816,7\n")
        << size;
  }
}

TEST(CsvTest, KeepsAlignmentsAndAwkwardIds) {
  const std::string text = "id,lower,upper,size,alignment,offset\n\"a,\"\"b\"\"\",-2,3,0,7,7\n";
  EXPECT_EQ(Rewritten(text), text);
  EXPECT_EQ(ParseCsv(text)->ids[0], "a,\"b\"");
}

TEST(CsvTest, NamesTheLineOfAnError) {
  const std::pair<std::string, const char*> cases[] = {
      {"b,5,3,1", "line 4: lower 5 is not below upper 3"},
      {"b,0,3,-1", "line 4: size -1 is negative"},
      {"b,0,3,1,0", "line 4: alignment 0"},
      {"a,0,3,1", "line 4: id 'a' was already used on line 2"},
      {"b,0,1,2\nTotal,0,2,3", "line 5: 'Total' looks like a row of sums"},
      {"b,0,3,\"12,34,567\"", "line 4: size is '12,34,567'"},
      {"b,0,3", "line 4: size is missing"},
      {",0,3,1", "line 4: id is missing"},
      {"b,0,3,1.000", "line 4: size is '1.000'; its mark could be"},
      {"b,0,3,1.2E+11", "line 4: size is '1.2E+11'; the exponent may hide"},
      {"b,0,3,1.25e1", "line 4: size is '1.25e1'; expected a 64-bit whole number"},
      {"b,0,3,10e-1", "line 4: size is '10e-1'"},
      {"b,0,3,1.000.000", "line 4: size is '1.000.000'"},
      {"b,0,3,12 34", "line 4: size is '12 34'"},
      {"b,0,3,99999999999999999999", "line 4: size is"},
      {"b,0,3,1,048,576", "line 4: 6 cells under a header of 5"},
      {"\"b\nc\",0,1,1\n\"d,0,3,1", "line 6: a quotation mark"},
      {std::string(kMaxCsvColumns, ','), "line 4: more than 16384 columns"},
      {"A footnote", "line 4: expected a buffer, found only 'A footnote'"},
  };
  for (const auto& [row, message] : cases) {
    EXPECT_THAT(ParseCsv("id,lower,upper,size,alignment\r\na,0,1,1\r\n\r\n" + row),
                StatusIs(absl::StatusCode::kInvalidArgument, message));
  }
}

TEST(CsvTest, ReadsOtherNamesOfTheAlignmentColumn) {
  for (const std::string name : {"align", "alignment (bytes)", "Align_Bytes"}) {
    ASSERT_OK_AND_ASSIGN(const BufferTable table,
                         ParseCsv("id,lower,upper,size," + name + "\na,0,3,100,64"));
    EXPECT_EQ(table.problem.buffers[0].alignment, 64) << name;
  }
}

TEST(CsvTest, ReadsAndWritesConstraints) {
  constexpr std::string_view kText =
      "id,start,end,size,offset,gaps,hint\na,0,0,1\nb,-9,9,8,16,4-5@2:6 "
      "-7--3,\nc,0,0,1,,,3\nd,0,0,1";
  ASSERT_OK_AND_ASSIGN(const BufferTable table, ParseCsv(kText));
  ASSERT_EQ(table.problem.constraints.size(), 4);
  EXPECT_EQ(table.problem.constraints[1].fixed_offset, 16);
  EXPECT_EQ(table.problem.constraints[2].fixed_offset, std::nullopt);
  EXPECT_EQ(Rewritten(kText),
            "id,lower,upper,size,hint,gaps,offset\na,0,1,1,-1,,7\nb,-9,10,8,-1,-7--2 4-6@2:6,7\n"
            "c,0,1,1,3,,7\nd,0,1,1,-1,,7\n");
}

TEST(CsvTest, ListsIgnoredColumns) {
  ASSERT_OK_AND_ASSIGN(const BufferTable table,
                       ParseCsv(",,id,lower,upper,end,size,align (KiB)\n0,,a,0,1,1,8,4"));
  EXPECT_THAT(table.ignored_columns,
              ::testing::ElementsAre("column 1 (unnamed)", "'end'", "'align (KiB)'"));
}

TEST(CsvTest, NamesTheLineOfABadConstraint) {
  const std::pair<std::string, std::string> cases[] = {
      {"6,", "offset 6 is not a multiple of alignment 4"},
      {"-1,", "offset -1 is negative"},
      {",8-Feb", "gaps has the entry '8-Feb'; expected LOWER-UPPER"},
      {",2-4@1", "gaps has the entry '2-4@1'"},
      {",4-4", "gap [4, 4) does not end after it starts"},
      {",2-11", "gap [2, 11) is outside the lifetime [0, 10)"},
      {",4-6 2-5", "gap [4, 6) starts before the previous gap ends at 5"},
      {",2-4@0:9", "gap [2, 4) has window [0, 9), which is not a range within size 8"},
  };
  for (const auto& [cells, message] : cases) {
    EXPECT_THAT(ParseCsv("id,lower,upper,size,alignment,offset,gaps\na,0,10,8,4," + cells),
                StatusIs(absl::StatusCode::kInvalidArgument, "line 2: " + message));
  }
}

TEST(CsvTest, ExplainsABadHeader) {
  using ::testing::HasSubstr;
  EXPECT_THAT(Rewritten(""), HasSubstr("no header"));
  EXPECT_THAT(Rewritten("a,0,1,1\n"), HasSubstr("no header"));
  EXPECT_THAT(Rewritten("x\nid;lower;stop;size\n"), HasSubstr("line 2: the header has no 'upper'"));
  EXPECT_THAT(Rewritten("id,lower,upper,size,Size\n"), HasSubstr("two 'size' columns"));
  EXPECT_THAT(Rewritten("id,start,begin,upper,size\n"), HasSubstr("'start' and 'begin'"));
  EXPECT_THAT(Rewritten({"\xFF\xFEi\0d\0", 6}), HasSubstr("UTF-8"));
}

}  // namespace
}  // namespace berth::planner

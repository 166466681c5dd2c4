#include <gtest/gtest.h>

#include <fstream>

#include "gate/batch/form.hpp"
#include "gate/batch/work.hpp"
#include "gate/store/place.hpp"

namespace linegate::batch {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view url = "/v1/chat/completions";

std::string line_for(std::string_view id) {
  return fmt::format(R"({{"custom_id":"{}","method":"POST","url":"{}","body":{{}}}})", id, url);
}

class Batches : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "batches-XXXXXX";
    folder = mkdtemp(name.data());
    restart();
  }
  void TearDown() override { fs::remove_all(folder); }

  void restart() {
    catalog = Catalog::open({folder}, folder / "spool", [](std::string_view) {}).value();
  }

  /// Stores the text in records of seven bytes, so that lines lie across them.
  Batch create(std::string_view text) {
    File file = catalog->begin_file(1);
    file.purpose = "batch";
    const auto records = Records::open(catalog->content_of(file), Records::Mode::append).value();
    for (std::size_t at = 0; at < text.size(); at += 7) EXPECT_TRUE(records->append(text.substr(at, 7)));
    EXPECT_TRUE(catalog->keep(file, 0, {}));
    return catalog->create(1, {}, {file.id, std::string{url}}, {}).value();
  }
  std::unique_ptr<Work> work_on(const Batch& batch) {
    return Work::open(*catalog, *catalog->batch(1, batch.id), 999).value();
  }

  fs::path folder;
  std::unique_ptr<Catalog> catalog;
};

TEST(Form, GivesTheSameFileHoweverItIsCut) {
  const std::string content = std::string(9000, 'x') + "\r\n--boundar\r\n";
  const std::string body =
      "--boundary\r\ncontent-disposition: form-data; filename=\"a;name=b\"; name=file\r\n\r\n" + content +
      "\r\n--boundary\r\nContent-Disposition: form-data; name=\"purpose\"\r\n\r\nbatch\r\n--boundary--\r\n";
  for (const std::size_t size : {1, 2, 3, 11, 3799, 3800, 3801, 9070, 20'000}) {
    Form form = Form::for_type("multipart/form-data; charset=utf-8; boundary=\"boundary\"").value();
    Buffer file;
    for (std::size_t at = 0; at < body.size(); at += size) ASSERT_TRUE(form.feed(body.substr(at, size), file));
    EXPECT_TRUE(form.done());
    EXPECT_EQ(file.view(), content);
    EXPECT_EQ(form.filename, "a;name=b");
    EXPECT_EQ(form.fields["purpose"], "batch");
  }
}

TEST_F(Batches, MistakesNameTheLineThatAnEditorShows) {
  const Batch batch = create("\xEF\xBB\xBF" + line_for("a") + "\r\n\r\n{\n" + line_for("\\u0061"));
  EXPECT_EQ(work_on(batch), nullptr);
  const auto mistakes = catalog->batch(1, batch.id)->mistakes;
  ASSERT_EQ(mistakes.size(), 2);
  EXPECT_EQ(std::pair(mistakes[0].code, mistakes[0].line), std::pair(std::string{"invalid_json_line"}, 3U));
  EXPECT_EQ(std::pair(mistakes[1].code, mistakes[1].line), std::pair(std::string{"duplicate_custom_id"}, 4U));
}

TEST_F(Batches, AResultThatWasCutAtAnyByteIsRunAgainAndNoOtherIs) {
  const Batch batch = create(line_for("a") + "\n" + line_for("b") + "\n");
  const fs::path output = catalog->content_of(batch.output).path;
  ASSERT_TRUE(work_on(batch)->record("second\n", {.line = 1}, true));
  ASSERT_TRUE(catalog->remove_file(1, batch.input.id));
  restart();
  for (std::size_t cut = 1; cut < 56 + 6; ++cut) {
    const auto work = work_on(batch);
    EXPECT_EQ(work->next()->text.view(), line_for("a"));
    EXPECT_TRUE(work->next()->text.empty());
    ASSERT_TRUE(work->record("first\n", {.line = 0}, true));
    fs::resize_file(output, fs::file_size(output) - cut);
  }
  const auto work = work_on(batch);
  ASSERT_TRUE(work->record("first\n", {.line = 0}, true) && work->end("completed"));
  EXPECT_EQ(catalog->file(1, batch.output.id)->bytes, 13);
  EXPECT_FALSE(fs::exists(catalog->content_of(batch.input).path));
}

TEST_F(Batches, ChangedContentIsNeverRead) {
  const Batch batch = create(line_for("a"));
  std::fstream{catalog->content_of(batch.input).path}.seekp(76).write("????", 4);
  EXPECT_TRUE(Work::open(*catalog, batch, 999).error().ends_with("it is damaged"));
}

}  // namespace
}  // namespace linegate::batch

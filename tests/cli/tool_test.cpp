// Runs the program as a user would.

#include <fcntl.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "onnx/models.hpp"
#include "support/program.hpp"
#include "tenon/creation.hpp"
#include "tenon/io.hpp"

namespace tenon::testing {
namespace {

using Json = nlohmann::json;
using Words = std::vector<std::string>;

const char* const dense = R"(
  net (float[batch, 2] x, float[batch, 3] z) => (float[batch, 3] y, float[batch, 3] negative)
  <float[2, 3] w = {1, 2, 3, 4, 5, 6}, float[3] b = {-10, 0, 10}> {
    [product] p = MatMul(x, w)
    [shift] s = Add(p, b)
    [gate] y = Relu(s)
    [flip] negative = Neg(z)
  })";

const char* const embedding = R"(
  net (int64[batch, sequence] ids, int64[batch, sequence] attention_mask) => (float[a, b] y)
  <float[2] table = {3, 3}> {
    rows = Gather(table, ids)
    mask = Cast<to = 1>(attention_mask)
    y = Mul(rows, mask)
  })";

/// A chain with a node for each name, which is also that of its output.
std::string model_with_names(const Words& names) {
  std::string graph = "input { name: 'x' type { tensor_type { elem_type: 1 shape { dim { } } } } }";
  std::string previous = "x";
  for (const std::string& name : names) {
    graph += "node { op_type: 'Sin' input: '" + previous + "' name: '" + name + "' output: '" +
             name + "' } output { name: '" + name + "' }";
    previous = name;
  }
  return proto_file("opset_import { version: 21 } graph { " + graph + " }");
}

::testing::AssertionResult has(const std::string& text, const std::string& words) {
  return ::testing::AssertionResult(text.find(words) != std::string::npos) << text;
}

class Tool : public ::testing::Test {
 protected:
  Tool() {
    folder.write("dense.onnx", model_file(dense));
    save_npy(folder / "x.npy", from_vector<float>({1, 1}, {1, 2}));
    save_npy(folder / "z.npy", from_vector<float>({1, 2, 3}, {1, 3}));
  }

  /// Runs the tool in the folder, with the words of `line`.
  Outcome tool(const std::string& line, ProgramOptions options = {}) const {
    Words words = {TENON_TOOL};
    std::istringstream stream(line);
    for (std::string word; stream >> word;) words.push_back(word);
    options.folder = folder.path();
    return run_program(words, options);
  }

  std::string text(const std::string& line, int status = 0) const {
    const Outcome outcome = tool(line);
    EXPECT_EQ(outcome.status, status) << line << "\n" << outcome.err;
    return outcome.out;
  }

  Json json(const std::string& line, int status = 0) const {
    return Json::parse(text(line + " --json", status));
  }

  std::set<std::string> files(const std::string& inside = ".") const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder / inside)) {
      names.insert(entry.path().filename());
    }
    return names;
  }

  TemporaryFolder folder;
};

TEST_F(Tool, HelpNamesEveryCommandAndGivesExamples) {
  const std::string help = text("--help");
  for (const std::string command :
       {"info", "run", "bench", "profile", "check", "quantize", "accuracy", "tune"}) {
    EXPECT_TRUE(has(help, "  " + command + " "));
    EXPECT_TRUE(has(text(command + " --help"), "EXAMPLES:\n  tenon " + command));
  }
  EXPECT_EQ(text("--version"), "tenon " + json("info")["version"].get<std::string>() + "\n");
}

TEST_F(Tool, InfoDescribesAModelThatCannotRun) {
  folder.write("odd.onnx", model_file("g (float[n, 2] x) => (float[n] y) { y = local.Odd(x) }"));
  Json info = json("info odd.onnx");
  EXPECT_EQ(info["inputs"][0]["shape"].dump(), R"(["n",2])");
  EXPECT_TRUE(has(info["unsupported"].dump(), "Odd"));
  EXPECT_EQ(json("bench odd.onnx", 1)["error"]["kind"], "unsupported");
  EXPECT_TRUE(has(text("info dense.onnx"), "x f32[batch, 2]"));
  EXPECT_EQ(json("info dense.onnx")["operators"]["MatMul"], 1);
}

TEST_F(Tool, RunReadsAndWritesEveryForm) {
  const NDArray y = from_vector<float>({0, 7, 19}, {1, 3});
  Json report = json("run dense.onnx -i z=z.npy -i x.npy -o y=y.npy -o all.safetensors");
  EXPECT_TRUE(same(load_npy(folder / "y.npy"), y));
  EXPECT_EQ(load_safetensors(folder / "all.safetensors").names(), (Words{"y", "negative"}));
  EXPECT_EQ(report["outputs"][1]["mean"], -2.0);

  save_safetensors(folder / "in.safetensors",
                   {{"z", load_npy(folder / "z.npy")}, {"x", load_npy(folder / "x.npy")}});
  EXPECT_TRUE(has(text("run -i in.safetensors dense.onnx --output-dir a/b"), "a/b/negative.npy"));
  EXPECT_TRUE(same(load_npy(folder / "a/b/y.npy"), y));
}

TEST_F(Tool, RunReadsNumPysArchives) {
  for (const std::string name : {"named.npz", "numbered.npz"}) {
    const std::string bytes(MappedFile("tests/io/files/" + name).bytes());
    folder.write(name, bytes);
    text("run dense.onnx -o y=y.npy -i " + name);
    EXPECT_TRUE(same(load_npy(folder / "y.npy"), from_vector<float>({0, 7, 19}, {1, 3}))) << name;
    folder.write("cut.npz", bytes.substr(0, bytes.size() / 2));
    EXPECT_TRUE(has(tool("run dense.onnx -i cut.npz").err, "'cut.npz' as a .npz archive"));
  }
}

TEST_F(Tool, RunGivesInnerValuesAndTakesASeed) {
  text("run dense.onnx -i x.npy --only p -o p.npy");
  EXPECT_TRUE(same(load_npy(folder / "p.npy"), from_vector<float>({5, 7, 9}, {1, 3})));
  folder.write("noise.onnx", model_file("g () => (y) { y = RandomNormal<shape = [9]>() }"));
  const auto mean = [&](const std::string& seed) {
    return json("run noise.onnx --model-seed " + seed)["outputs"][0]["mean"];
  };
  EXPECT_EQ(mean("1"), mean("1"));
  EXPECT_NE(mean("1"), mean("2"));
  EXPECT_NE(json("run noise.onnx")["outputs"], json("run noise.onnx")["outputs"]);
  text("check noise.onnx");
}

TEST_F(Tool, FailureNamesTheCauseAndWritesNothing) {
  folder.write("lfs.onnx", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n");
  folder.write("old.npy", "old");
  const std::set<std::string> before = files();
  const std::string run = "run dense.onnx -o y=old.npy -i x.npy ";
  const struct {
    std::string line;
    std::string kind;
    std::string words;
  } rows[] = {
      {"bnch", "usage", "bnch"},
      {"bench", "usage", "model"},
      {"bench dense.onnx --runs 0", "usage", "at least 1"},
      {"bench dense.onnx --seconds nan", "usage", "'nan'"},
      {"bench dense.onnx --backend gpu", "usage", "auto, onednn, native, reference"},
      {"bench dense.onnx --dim batch", "usage", "NAME=SIZE"},
      {"bench dense.onnx --shape x=1x", "usage", "'1x'"},
      {"bench dense.onnx --dim size=2", "invalid_argument", "they name batch"},
      {"bench dense.onnx --shape q=1x2", "invalid_argument", "no input 'q'"},
      {"bench dense.onnx --shape x=1x5", "invalid_argument", "expects f32[batch, 2]"},
      {"bench dense.onnx --threads 99999", "invalid_argument", "threads"},
      {"bench dense.onnx --shape [1,2", "usage", "'[1,2'"},
      {"tune dense.onnx", "usage", "--output"},
      {"tune dense.onnx -o t.json --min-speedup 0.5", "usage", "at least 1"},
      {"tune dense.onnx -o no/t.json --seconds-per-call 0.001", "file", "no/t.json"},
      {"info missing.onnx", "file", "missing.onnx"},
      {"check lfs.onnx", "file", "Git LFS"},
      {"profile dense.onnx --trace no/trace.json", "file", "no/trace.json"},
      {run, "invalid_argument", "'z' is missing"},
      {run + "-i q=z.npy", "invalid_argument", "no input 'q'"},
      {run + "-i z=z.npy -i z=z.npy", "invalid_argument", "twice"},
      {run + "-i z.npy -i z.npy", "invalid_argument", "no input left"},
      {run + "-i old.npy", "file", "old.npy"},
      {run + "-i z.npy -o q=q.npy", "invalid_argument", "no output 'q'"},
      {run + "-i z.npy -o both.npy", "usage", "holds one array"},
      {run + "-i z.npy -o out.txt", "usage", ".safetensors"},
      {run + "-i z.npy -o negative=./old.npy", "usage", "written twice"},
      {run + "-i z.npy -o negative=no/n.npy", "file", "no/n.npy"},
  };
  for (const auto& [line, kind, words] : rows) {
    const Outcome outcome = tool(line + " --json");
    Json error = Json::parse(outcome.out)["error"];
    EXPECT_EQ(outcome.status, kind == "usage" ? 2 : 1) << line;
    EXPECT_EQ(error["kind"], kind) << line;
    EXPECT_TRUE(has(error["message"].dump(), words)) << line;
    EXPECT_TRUE(has(outcome.err, words)) << line;
  }
  EXPECT_EQ(text("", 2), "");
  EXPECT_EQ(tool("info", {.out_path = "/dev/full"}).status, 1);
  EXPECT_EQ(files(), before);
  EXPECT_EQ(folder.read("old.npy"), "old");
}

TEST_F(Tool, BenchCountsRunsAndOrdersPercentiles) {
  Json report = json("bench dense.onnx -n 7 -t 1 --precision bf16 --no-winograd --exact-nan");
  EXPECT_EQ(report["runs"], 7);
  EXPECT_EQ(report["settings"].dump(),
            R"({"backend":"auto","compile":true,"exact_nan":true,"flush_denormals":false,)"
            R"("fuse":true,"keep_f32":[],"precision":"bf16","strict":false,"threads":1,)"
            R"("tuned":false,"winograd":false})");
  std::vector<double> times;
  for (const char* key : {"min_ms", "p10_ms", "median_ms", "p90_ms", "p99_ms", "max_ms"}) {
    times.push_back(report[key]);
  }
  EXPECT_TRUE(std::ranges::is_sorted(times));
  EXPECT_GT(report["peak_resident_bytes"], report["peak_array_bytes"]);
  EXPECT_TRUE(has(text("bench dense.onnx --seconds 0"), "time to first result"));
}

TEST_F(Tool, GeneratedInputsFitTheModel) {
  folder.write("text.onnx", model_file(embedding));
  save_npy(folder / "ids.npy", zeros({3, 4}, DType::i64));
  const std::pair<std::string, std::string> rows[] = {
      {"", "[1,128]"},
      {"--dim batch=2 --dim sequence=5", "[2,5]"},
      {"--shape 2x7", "[2,7]"},
      {"--shape ids=4,6", "[4,6]"},
      {"-i ids.npy", "[3,4]"},
      {"--shape [2,3]", "[2,3]"},
      {"--shape ids=(5,2,)", "[5,2]"},
  };
  for (const auto& [options, shape] : rows) {
    EXPECT_EQ(json("bench text.onnx -n 1 " + options)["inputs"][1]["shape"].dump(), shape);
  }
  // Every index is in the table, and the mask hides nothing.
  save_npy(folder / "threes.npy", full({1, 128}, 3));
  EXPECT_EQ(json("check text.onnx --expect threes.npy")["passed"], true);
}

const char* const cached = R"(
  net (float[past, 2] keys, float[count, 2] x, float[total, 1] mask) => (float[total, 2] y) {
    all = Concat<axis = 0>(keys, x)
    y = Mul(all, mask)
  })";

TEST_F(Tool, BenchTimesChangingShapes) {
  folder.write("text.onnx", model_file(embedding));
  Json report = json("bench text.onnx --dim batch=1..2 --dim sequence=3..5 -n 200");
  EXPECT_EQ(report["shapes"], 6);
  EXPECT_EQ(report["ranges"].dump(), R"(["batch=1..2","sequence=3..5"])");
  EXPECT_LE(report["median_ms"], report["p99_ms"]);
  EXPECT_TRUE(has(text("bench text.onnx --dim sequence=3..5 -n 1"), "99th percentile"));
  EXPECT_FALSE(json("bench text.onnx --dim sequence=3..3 -n 1").contains("shapes"));

  folder.write("cached.onnx", model_file(cached));
  const std::string decoding = "bench cached.onnx -n 99 --dim past=0..3 --dim count=1 --dim total=";
  EXPECT_EQ(json(decoding + "past+count")["shapes"], 4);
  for (const char* wrong : {"5..3", "..3", "3..", "-1..3", "past+", "other+1", "total+1"})
    EXPECT_EQ(json(decoding + wrong, 2)["error"]["kind"], "usage") << wrong;
  EXPECT_TRUE(has(tool("profile text.onnx --dim sequence=3..5").err, "only bench takes a range"));
}

TEST_F(Tool, SizesThatDoNotFitAreShown) {
  folder.write("cached.onnx", model_file(cached));
  for (const std::string command : {"bench", "profile", "check", "tune -o t.json"}) {
    const Outcome outcome = tool(command + " cached.onnx --dim past=4 --dim total=3");
    EXPECT_EQ(outcome.status, 1);
    for (const char* words : {"keys f32[4, 2]", "count=1, past=4, total=3", "--dim"})
      EXPECT_TRUE(has(outcome.err, words));
  }
}

TEST_F(Tool, ProfileShowsPreparation) {
  Json rows = json("profile dense.onnx -n 1")["preparation"];
  ASSERT_EQ(rows.size(), 2);
  EXPECT_GT(rows[0]["ms"], 0);
  EXPECT_TRUE(has(text("profile dense.onnx -n 1"), "preparation: bind"));
  EXPECT_TRUE(json("profile dense.onnx -n 1 --no-compile")["preparation"].empty());
}

TEST_F(Tool, ProfileShowsFusedNodesATraceAndAGraph) {
  const std::string line = "profile dense.onnx --dim batch=4 -n 3 --backend native ";
  Json report = json(line + "--trace trace.json --graph fused.dot");
  ASSERT_EQ(report["nodes"].size(), 2);
  Json& fused = report["nodes"][0];
  EXPECT_EQ(fused["name"], "product+shift+gate");
  EXPECT_EQ(fused["backend"], "native");
  EXPECT_EQ(fused["flops"], 2.0 * 4 * 2 * 3);
  EXPECT_EQ(fused["calls"], 1);
  EXPECT_EQ(report["summary"].size(), 2);

  Json events = Json::parse(folder.read("trace.json"))["traceEvents"];
  ASSERT_EQ(events.size(), 6);
  EXPECT_EQ(events[4]["name"], fused["name"]);
  EXPECT_EQ(events[4]["ph"], "X");
  EXPECT_TRUE(has(folder.read("fused.dot"), "product+shift+gate"));
  EXPECT_EQ(json(line + "--top 1")["nodes"].size(), 1);
  EXPECT_GE(json(line + "--no-fuse")["nodes"].size(), 4);
  EXPECT_GE(json(line + "--no-compile")["nodes"].size(), 4);
  EXPECT_TRUE(has(text(line + "-v"), "activation="));
}

TEST_F(Tool, TuneSavesChoicesThatOtherCommandsUse) {
  const std::string tune = "tune dense.onnx -t 1 --seconds-per-call 0.001 -o tuning.json ";
  const size_t calls = json(tune)["choices"].size();
  EXPECT_GT(calls, 0);
  EXPECT_EQ(Json::parse(folder.read("tuning.json"))["choices"].size(), calls);
  EXPECT_EQ(json(tune + "--tuning tuning.json --dim batch=4")["choices"].size(), 2 * calls);

  const std::string run = "run dense.onnx -t 1 -i x.npy -i z.npy -o y=y.npy --tuning ";
  EXPECT_EQ(json(run + "tuning.json")["settings"]["tuned"], true);
  EXPECT_TRUE(holds(load_npy(folder / "y.npy"), {0, 7, 19}));
  const Outcome untuned = tool(run + "x.npy --json");
  EXPECT_TRUE(has(untuned.err, "is ignored: it is a NumPy .npy file"));
  EXPECT_EQ(Json::parse(untuned.out)["settings"]["tuned"], false);

  save_safetensors(folder / "s.safetensors", {{"x", ones({1, 2})}, {"z", ones({1, 3})}});
  const std::string accuracy = "accuracy dense.onnx dense.onnx -s s.safetensors ";
  EXPECT_EQ(json(accuracy + "--tuning tuning.json")["settings"]["tuned"], true);
}

TEST_F(Tool, CheckComparesOutputs) {
  const std::string line = "check dense.onnx -i x.npy -i z.npy ";
  Json report = json(line);
  EXPECT_EQ(report["nodes_passed"], 2);
  EXPECT_EQ(report["outputs"].size(), 2);

  save_npy(folder / "near.npy", from_vector<float>({0, 7, 20}, {1, 3}));
  save_npy(folder / "nan.npy", from_vector<float>({NAN, 7, 19}, {1, 3}));
  EXPECT_EQ(json(line + "--expect y=near.npy", 1)["outputs"][0]["error"], 0.05);
  EXPECT_TRUE(has(text(line + "--expect y=near.npy --tolerance 0.06"), "\npassed\n"));
  EXPECT_TRUE(has(text(line + "--expect y=nan.npy --tolerance 9", 1), "FAILED"));
  EXPECT_TRUE(has(text(line + "--expect y=x.npy --outputs-only", 1), "differs from f32[1, 2]"));
}

TEST_F(Tool, CheckNamesTheFirstNodeThatDeparts) {
  // The products overflow f32, which the reference's f64 sums do not.
  folder.write("huge.onnx", model_file(R"(
    net (float[1, 2] x) => (float[1, 1] y) <float[2, 1] w = {1e30, -1e30}> {
      [fine] a = Abs(x)
      [overflows] p = MatMul(a, w)
      [later] y = Softmax(p)
    })"));
  save_npy(folder / "huge.npy", full({1, 2}, 1e30));
  Json report = json("check huge.onnx -i huge.npy", 1);
  EXPECT_EQ(report["departure"]["name"], "overflows");
  EXPECT_EQ(report["nodes_passed"], 1);
  EXPECT_TRUE(has(text("check huge.onnx -i huge.npy", 1), "node 2 of 3 is the first to depart"));
}

TEST_F(Tool, NamesStayText) {
  // As protobuf's text format spells them.
  folder.write("names.onnx",
               model_with_names({"../up", "-rf", "a=b", R"(q\"];\n}\\)", R"(\033[2J)",
                                 R"(caf\303\251)", R"(\377)", R"(\376)", std::string(300, 'n')}));
  save_npy(folder / "v.npy", ones({2}));
  for (const char* line : {"info names.onnx", "check names.onnx",
                           "run names.onnx -i v.npy --output-dir out -o a=b=ab.npy",
                           "profile names.onnx -n 1 --trace trace.json --graph names.dot"}) {
    const std::string shown = text(line);
    EXPECT_EQ(shown.find_first_of("\033\376\377"), std::string::npos) << line;
    EXPECT_TRUE(has(shown, "caf\303\251"));
    EXPECT_TRUE(json(line).is_object());
  }
  EXPECT_EQ(json("info names.onnx")["outputs"][3]["name"], "q\"];\n}\\");
  EXPECT_TRUE(Json::accept(folder.read("trace.json")));
  EXPECT_TRUE(files().contains("ab.npy"));
  EXPECT_EQ(files("out"),
            (std::set<std::string>{"%2E.%2Fup.npy", "%2Drf.npy", "a%3Db.npy", "%1B%5B2J.npy",
                                   "q%22%5D%3B%0A%7D%5C.npy", "caf%C3%A9.npy", "%FF.npy", "%FE.npy",
                                   std::string(200, 'n') + "@8.npy"}));
  const std::string graph = folder.read("names.dot");
  EXPECT_EQ(graph.find("\n}"), graph.size() - 3) << graph;
  EXPECT_EQ(graph.find_first_of("\033\376\377"), std::string::npos);

  const Outcome refused = tool("run names.onnx -i v.npy -o missing=m.npy --json");
  EXPECT_TRUE(Json::accept(refused.out));
  EXPECT_EQ(refused.err.find_first_of("\033\376\377"), std::string::npos);
}

TEST_F(Tool, ProgressShowsOnlyOnATerminal) {
  EXPECT_EQ(tool("bench dense.onnx -n 1").err, "");
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  ASSERT_TRUE(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
  const Outcome outcome = tool("bench dense.onnx -n 1 --json", {.err_path = ptsname(terminal)});
  std::string shown;
  for (char letter = 0; read(terminal, &letter, 1) == 1;) shown += letter;
  close(terminal);
  EXPECT_TRUE(has(shown, "timing..."));
  EXPECT_TRUE(Json::accept(outcome.out));
}

}  // namespace
}  // namespace tenon::testing

// word2vec, as skip-gram with negative sampling, on sparse tables: no worker holds a whole one.
// Each worker trains on its own part of the text, so their numbers of batches differ.
//
//   word2vec CORPUS.txt VECTORS.txt
//   peertrain-launch --workers 4 -- word2vec ...
//
// VECTORS is in word2vec's text format, with the most frequent word first.

#include <peertrain/peertrain.h>

#include <cmath>
#include <iostream>
#include <map>
#include <random>
#include <utility>

#include "errors.h"
#include "text_files.h"

namespace {

constexpr int kWidth = 48;
constexpr int kWindow = 5;
constexpr int kNegatives = 5;
constexpr int kMinCount = 5;
constexpr int kEpochs = 5;
constexpr size_t kWordsPerBatch = 256;
// Words that are more frequent than this are thinned out.
constexpr double kCommon = 1e-3;

struct Corpus {
  // By row, which is by falling count.
  std::vector<std::string> words;
  std::vector<double> counts;
  // As rows, without the rare words.
  std::vector<uint32_t> text;
};

absl::StatusOr<Corpus> ReadCorpus(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadText(path);
  if (!text.ok()) return text.status();
  const std::vector<std::string> tokens = SplitWords(*text);
  std::map<std::string, int64_t> counts;
  for (const std::string& token : tokens) ++counts[token];
  std::multimap<int64_t, std::string, std::greater<>> by_count;
  for (const auto& [word, count] : counts) by_count.emplace(count, word);

  Corpus corpus;
  std::map<std::string, uint32_t> rows;
  for (const auto& [count, word] : by_count) {
    if (count < kMinCount) break;
    rows[word] = corpus.words.size();
    corpus.words.push_back(word);
    corpus.counts.push_back(static_cast<double>(count));
  }
  if (rows.size() < 2) {
    return BadFile(
        path, "needs two words that each occur at least " + std::to_string(kMinCount) + " times");
  }
  for (const std::string& token : tokens) {
    if (const auto row = rows.find(token); row != rows.end()) corpus.text.push_back(row->second);
  }
  return corpus;
}

// A word, and a neighbour of it or a word drawn at random.
struct Pair {
  uint32_t word;
  uint32_t context;
  bool are_neighbours;
};

// Makes batches from one worker's part of the text.
class PairStream {
 public:
  PairStream(const Corpus& corpus, size_t rank, size_t workers) : corpus_(corpus), random_(rank) {
    const size_t size = corpus.text.size();
    part_ =
        std::span(corpus.text).first(size * (rank + 1) / workers).subspan(size * rank / workers);
    std::vector<double> weights = corpus.counts;
    for (double& weight : weights) weight = std::pow(weight, 0.75);
    noise_ = {weights.begin(), weights.end()};
  }

  void StartEpoch() {
    kept_.clear();
    next_ = 0;
    for (const uint32_t word : part_) {
      const double excess = corpus_.counts[word] / (kCommon * corpus_.text.size());
      if (std::uniform_real_distribution()(random_) * std::sqrt(excess) < 1) kept_.push_back(word);
    }
  }

  // Empty at the epoch's end.
  std::vector<Pair> Next() {
    std::vector<Pair> pairs;
    for (const size_t end = std::min(next_ + kWordsPerBatch, kept_.size()); next_ < end; ++next_) {
      const size_t reach = 1 + random_() % kWindow;
      const size_t last = std::min(next_ + reach, kept_.size() - 1);
      for (size_t at = next_ - std::min(next_, reach); at <= last; ++at) {
        if (at == next_) continue;
        pairs.push_back({kept_[next_], kept_[at], true});
        for (int i = 0; i < kNegatives; ++i)
          pairs.push_back({kept_[next_], noise_(random_), false});
      }
    }
    return pairs;
  }

 private:
  const Corpus& corpus_;
  std::mt19937_64 random_;
  std::discrete_distribution<uint32_t> noise_;
  std::span<const uint32_t> part_;
  std::vector<uint32_t> kept_;
  size_t next_ = 0;
};

// P(neighbours) = sigmoid(words[word] · contexts[context])
struct SkipGram {
  peertrain::Param words;
  peertrain::Param contexts;

  peertrain::RowNames RowsOf(const std::vector<Pair>& pairs) const {
    peertrain::RowNames rows;
    for (const Pair& pair : pairs)
      rows.Add(words, {&pair.word, 1}).Add(contexts, {&pair.context, 1});
    return rows;
  }

  // The loss is the mean cross-entropy. The views hold only the rows that were named.
  absl::StatusOr<float> ForwardBackward(peertrain::Batch& batch,
                                        const std::vector<Pair>& pairs) const {
    const auto u = AsMatrix(batch.Pull(words));
    const auto v = AsMatrix(batch.Pull(contexts));
    auto d_u = AsMatrix(batch.Gradient(words));
    auto d_v = AsMatrix(batch.Gradient(contexts));
    const auto size = static_cast<float>(pairs.size());
    float loss = 0;
    for (const Pair& pair : pairs) {
      const absl::StatusOr<int64_t> i = batch.PlaceOf(words, pair.word);
      const absl::StatusOr<int64_t> j = batch.PlaceOf(contexts, pair.context);
      if (!i.ok() || !j.ok()) return i.ok() ? j.status() : i.status();
      const float sign = pair.are_neighbours ? 1 : -1;
      const float right = 1 / (1 + std::exp(-sign * u.row(*i).dot(v.row(*j))));
      loss -= std::log(right) / size;
      const float d_score = sign * (right - 1) / size;
      d_u.row(*i) += d_score * v.row(*j);
      d_v.row(*j) += d_score * u.row(*i);
    }
    return loss;
  }
};

absl::Status TrainEpoch(peertrain::Worker& worker, const SkipGram& net, PairStream& stream) {
  stream.StartEpoch();
  std::vector<Pair> next = stream.Next();
  if (!next.empty()) RETURN_IF_ERROR(worker.Prefetch(net.RowsOf(next)));
  while (!next.empty()) {
    const std::vector<Pair> pairs = std::exchange(next, stream.Next());
    auto batch = worker.BeginBatch();
    if (!batch.ok()) return batch.status();
    // The next batch's rows travel while this one is computed.
    if (!next.empty()) RETURN_IF_ERROR(worker.Prefetch(net.RowsOf(next)));
    const absl::StatusOr<float> loss = net.ForwardBackward(*batch, pairs);
    if (!loss.ok()) return loss.status();
    RETURN_IF_ERROR(batch->End({.loss = *loss, .weight = static_cast<double>(pairs.size())}));
  }
  return absl::OkStatus();
}

// Fetches the table from its owners, some rows at a time.
absl::Status WriteVectors(peertrain::Pause& pause, peertrain::Param table,
                          const std::vector<std::string>& words, std::ostream& out) {
  constexpr size_t kRows = 1024;
  out << words.size() << " " << kWidth << "\n";
  for (size_t first = 0; first < words.size(); first += kRows) {
    std::vector<float> values(std::min(kRows, words.size() - first) * kWidth);
    RETURN_IF_ERROR(pause.Read(table, first * kWidth, values));
    for (size_t i = 0; i < values.size(); ++i) {
      if (i % kWidth == 0) out << words[first + i / kWidth];
      out << " " << values[i] << (i % kWidth == kWidth - 1 ? "\n" : "");
    }
  }
  return out.flush() ? absl::OkStatus() : absl::DataLossError("cannot write the vectors");
}

absl::Status Train(const Corpus& corpus, const std::string& path) {
  const peertrain::Shape shape = {std::ssize(corpus.words), kWidth};
  peertrain::Model model;
  const SkipGram net = {
      model.Add({"words", "weight"}, shape, peertrain::Normal(0, 0.01f), {.sparse = true}),
      model.Add({"contexts", "weight"}, shape, peertrain::Constant(0), {.sparse = true})};
  model.SetFact("words in the corpus", std::to_string(corpus.text.size()));

  auto worker = peertrain::Worker::Join(model, peertrain::Adagrad({.learn_rate = 0.1}));
  if (!worker.ok()) return worker.status();
  const bool is_writer = worker->rank() == 0;
  std::ofstream out;
  if (is_writer) out.open(path);
  if (is_writer && !out) return BadFile(path, std::strerror(errno));

  PairStream stream(corpus, worker->rank(), worker->workers().size());
  peertrain::JobStats before;
  for (int epoch = 1; epoch <= kEpochs; ++epoch) {
    RETURN_IF_ERROR(TrainEpoch(*worker, net, stream));
    auto pause = worker->BeginPause();
    if (!pause.ok()) return pause.status();
    const peertrain::JobStats now = pause->stats();
    const int64_t batches = now.batches - before.batches;
    if (is_writer && batches > 0) {
      std::cout << "epoch " << epoch << " batches " << batches << " loss "
                << (now.loss - before.loss) / static_cast<double>(batches) << std::endl;
    }
    before = now;
    if (epoch == kEpochs) {
      if (now.batches == 0)
        return absl::InvalidArgumentError("the corpus is too short to train on");
      if (is_writer) RETURN_IF_ERROR(WriteVectors(*pause, net.words, corpus.words, out));
      pause->Stop();
    }
    RETURN_IF_ERROR(pause->End());
  }
  return absl::OkStatus();
}

absl::Status Main(int argc, char** argv) {
  if (argc != 3 || argv[1][0] == '-' || argv[2][0] == '-') {
    return absl::InvalidArgumentError("usage: word2vec CORPUS.txt VECTORS.txt");
  }
  RETURN_IF_ERROR(CheckDistinct(argv[1], argv[2]));
  const absl::StatusOr<Corpus> corpus = ReadCorpus(argv[1]);
  return corpus.ok() ? Train(*corpus, argv[2]) : corpus.status();
}

}  // namespace

int main(int argc, char** argv) { return Report(Main(argc, argv)); }

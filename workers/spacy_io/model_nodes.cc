#include "spacy_io/model_nodes.h"

#include <utility>

namespace peertrain::trainer {
namespace {

constexpr int kMixPieces = 3;
constexpr uint64_t kFirstTableSeed = 8;
constexpr int kStateFeatures = 3;

struct Tree {
  ModelNode node;
  std::vector<Tree> children;
};

Tree Layer(const char* kind, std::vector<Tree> children = {}) {
  return {{.kind = kind}, std::move(children)};
}

Tree Chain(std::vector<Tree> children) { return Layer("chain", std::move(children)); }

// Thinc's combinators do not wrap a single layer.
Tree Combine(const char* kind, std::vector<Tree> children) {
  if (children.empty()) return Layer("noop");
  return children.size() == 1 ? std::move(children[0]) : Layer(kind, std::move(children));
}

Tree Block(const std::string& layer, int64_t out, int64_t pieces, int64_t in) {
  const ModelNode maxout = {"maxout", layer, {{"W", {out, pieces, in}}, {"b", {out, pieces}}}};
  const ModelNode norm = {"layernorm", layer + ".norm", {{"G", {out}}, {"b", {out}}}};
  return Chain({Chain({Tree{maxout}, Tree{norm}}), Layer("dropout")});
}

Tree Linear(const char* layer, int64_t out, int64_t in) {
  return {{"linear", layer, {{"W", {out, in}}, {"b", {out}}}, {{"nI", in}}}};
}

std::vector<ModelNode> BreadthFirst(const Tree& root) {
  std::vector<const Tree*> queue = {&root};
  std::vector<ModelNode> nodes;
  for (size_t i = 0; i < queue.size(); ++i) {
    nodes.push_back(queue[i]->node);
    for (const Tree& child : queue[i]->children) queue.push_back(&child);
  }
  return nodes;
}

}  // namespace

std::vector<ModelNode> Tok2VecNodes(const ModelSpec& spec) {
  const int64_t width = spec.width;
  std::vector<Tree> tables(spec.rows.size());
  for (size_t i = 0; i < tables.size(); ++i) {
    const ModelNode table = {.kind = "hashembed",
                             .layer = "embed." + std::to_string(i),
                             .shapes = {{"E", {spec.rows[i], width}}},
                             .seed = kFirstTableSeed + i};
    tables[i] = Chain({Layer("ints-getitem"), Tree{table}});
  }
  const Tree mix = Block("mix", width, kMixPieces, width * static_cast<int64_t>(tables.size()));
  const Tree embed = Chain({Layer("extract_features"), Layer("list2ragged"),
                            Layer("with_array", {Combine("concatenate", std::move(tables))}),
                            Layer("with_array", {mix}), Layer("ragged2list")});

  std::vector<Tree> layers(spec.depth);
  for (size_t i = 0; i < layers.size(); ++i) {
    const Tree block = Block("encode." + std::to_string(i), width, spec.maxout_pieces,
                             width * (2 * spec.window_size + 1));
    layers[i] = Layer("residual", {Chain({Layer("expand_window"), block})});
  }
  return BreadthFirst(Chain({embed, Layer("with_array", {Combine("chain", std::move(layers))})}));
}

std::vector<ModelNode> NerNodes(const ModelSpec& spec, int64_t classes) {
  const int64_t hidden = spec.hidden_width;
  const int64_t pieces = spec.hidden_pieces;
  const Tree reduce = Chain(
      {Layer("tok2vec-listener"), Layer("list2array"), Linear("ner.reduce", hidden, spec.width)});
  const ModelNode lower = {"precomputable_affine",
                           "ner.lower",
                           {{"W", {kStateFeatures, hidden, pieces, hidden}},
                            {"b", {hidden, pieces}},
                            {"pad", {1, kStateFeatures, hidden, pieces}}}};
  return BreadthFirst(
      Layer("parser_model", {reduce, Tree{lower}, Linear("ner.upper", classes, hidden)}));
}

}  // namespace peertrain::trainer

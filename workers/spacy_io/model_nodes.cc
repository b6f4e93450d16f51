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

Tree Linear(const std::string& layer, int64_t out, int64_t in, const char* kind = "linear") {
  return {{kind, layer, {{"W", {out, in}}, {"b", {out}}}}};
}

// spaCy asks some layers for their size when labels are added.
Tree WithOutputs(int64_t labels, Tree tree) {
  tree.node.dims["nO"] = labels;
  return tree;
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

Tree EmbedTree(const EncoderSpec& spec, int64_t vectors_width) {
  const int64_t width = spec.width;
  std::vector<Tree> tables(spec.rows.size());
  for (size_t i = 0; i < tables.size(); ++i) {
    const ModelNode table = {.kind = "hashembed",
                             .layer = spec.prefix + "embed." + std::to_string(i),
                             .shapes = {{"E", {spec.rows[i], width}}},
                             .seed = kFirstTableSeed + i};
    tables[i] = Chain({Layer("ints-getitem"), Tree{table}});
  }
  const int64_t inputs = std::ssize(tables) + (spec.static_vectors ? 1 : 0);
  std::vector<Tree> steps = {Layer("extract_features"), Layer("list2ragged"),
                             Layer("with_array", {Combine("concatenate", std::move(tables))})};
  if (spec.static_vectors) {
    const ModelNode vectors = {"static_vectors",
                               spec.prefix + "vectors",
                               {{"W", {width, vectors_width}}},
                               {{"nM", vectors_width}}};
    steps = {Layer("concatenate", {Chain(steps), Tree{vectors}})};
  }
  const Tree mix = Block(spec.prefix + "mix", width, kMixPieces, inputs * width);
  steps.insert(steps.end(), {Layer("with_array", {mix}), Layer("ragged2list")});
  return Chain(std::move(steps));
}

Tree PoolingTree() { return Layer("trfs2arrays", {Layer("pooling")}); }

Tree TransformerTree(const EncoderSpec& spec) {
  Tree model = WithOutputs(spec.width, Layer(kTransformerNode, {Layer(kShimNode)}));
  const int version = spec.transformer->inner_version;
  if (version == 0) return model;
  const Tree split = Layer("split-trf-batch");
  return version < 3 ? Chain({model, split, PoolingTree()})
                     : Chain({Chain({model, split}), PoolingTree()});
}

Tree ListenerTree(const EncoderSpec* encoder) {
  if (encoder == nullptr || !encoder->transformer) return Layer("tok2vec-listener");
  return Chain({WithOutputs(encoder->width, Layer("transformer-listener")), PoolingTree()});
}

Tree EncoderTree(const EncoderSpec& spec, int64_t vectors_width) {
  if (spec.transformer) return TransformerTree(spec);
  std::vector<Tree> layers(spec.depth);
  for (size_t i = 0; i < layers.size(); ++i) {
    const Tree block = Block(spec.prefix + "encode." + std::to_string(i), spec.width,
                             spec.maxout_pieces, int64_t{spec.width} * (2 * spec.window_size + 1));
    layers[i] = Layer("residual", {Chain({Layer("expand_window"), block})});
  }
  return Chain(
      {EmbedTree(spec, vectors_width), Layer("with_array", {Combine("chain", std::move(layers))})});
}

Tree TransitionTree(Tree input, Tree reduce, Tree lower, Tree upper) {
  return Layer("parser_model", {Chain({std::move(input), Layer("list2array"), std::move(reduce)}),
                                std::move(lower), std::move(upper)});
}

Tree NerTree(Tree input, int64_t width, const NerSpec& spec) {
  const int64_t classes = std::ssize(spec.classes);
  const int64_t hidden = spec.hidden_width;
  const int64_t units = spec.use_upper ? hidden : classes;
  const int64_t pieces = spec.hidden_pieces;
  const ModelNode lower = {"precomputable_affine",
                           "ner.lower",
                           {{"W", {kStateFeatures, units, pieces, hidden}},
                            {"b", {units, pieces}},
                            {"pad", {1, kStateFeatures, units, pieces}}}};
  return TransitionTree(std::move(input), Linear("ner.reduce", hidden, width), {lower},
                        spec.use_upper ? Linear("ner.upper", classes, hidden) : Layer("noop"));
}

Tree TaggerTree(Tree input, Tree softmax) {
  return Chain({std::move(input), Layer("with_array", {std::move(softmax)})});
}

Tree BowTree(const HeadSpec& head) {
  const BowSpec& bow = head.textcat.bow;
  const int64_t labels = head.labels;
  Tree table = WithOutputs(
      labels,
      {{"sparse_linear", head.name() + ".bow", {{"W", {labels * bow.length}}, {"b", {labels}}}}});
  if (bow.version > 1) table = WithOutputs(labels, Layer("resizable", {table}));
  Tree sums = Layer("with_cpu", {Chain({Layer("extract_ngrams"), table})});
  if (!bow.has_activation) return sums;
  return Chain(
      {sums, Layer("with_cpu", {Layer(bow.exclusive ? "softmax_activation" : "logistic")})});
}

Tree TextcatTree(Tree input, int64_t width, const HeadSpec& head) {
  const TextcatSpec& spec = head.textcat;
  if (spec.kind == TextcatSpec::Kind::kBow) return BowTree(head);
  const std::string name = head.name();
  const Tree words = Chain({std::move(input), Layer("list2ragged")});
  const int64_t inputs = width + (spec.has_bow() ? head.labels : 0);
  Tree output =
      Linear(name + ".output", head.labels, inputs, spec.exclusive ? "softmax" : "linear");
  if (spec.kind == TextcatSpec::Kind::kMean) {
    if (spec.resizable) output = WithOutputs(head.labels, Layer("resizable", {output}));
    const Tree scores = Chain({Chain({words, Layer("reduce_mean")}), output});
    return spec.exclusive ? scores : Chain({scores, Layer("logistic")});
  }
  // A transformer's width is in no config, so spaCy can take these sizes only from the file.
  const ModelNode attention = {"para-attn", name + ".attention", {{"Q", {width}}}, {{"nO", width}}};
  Tree block = Block(name + ".hidden", width, kMixPieces, width);
  for (Tree& layer : block.children[0].children) layer.node.dims = {{"nO", width}, {"nI", width}};
  const Tree hidden = Layer("residual", {block});
  const Tree cnn = Chain({Chain({Chain({words, Tree{attention}}), Layer("reduce_sum")}), hidden});
  return Chain({Layer("concatenate", {BowTree(head), cnn}),
                spec.exclusive ? output : Chain({output, Layer("logistic")})});
}

Tree AnyShapes(const char* kind, const char* layer) {
  return {{kind, layer, {{"W", {}}, {"b", {}}}}};
}

}  // namespace

std::vector<ModelNode> EncoderNodes(const EncoderSpec& encoder, int vectors_width) {
  return BreadthFirst(EncoderTree(encoder, vectors_width));
}

std::vector<ModelNode> HeadNodes(const ModelSpec& spec, const HeadSpec& head, bool listens) {
  const EncoderSpec* encoder = head.encoder >= 0 ? &spec.encoders[head.encoder] : nullptr;
  const int64_t width = encoder != nullptr ? encoder->width : 0;
  const Tree input = encoder == nullptr || listens ? ListenerTree(encoder)
                                                   : EncoderTree(*encoder, spec.vectors.width);
  if (head.kind == HeadKind::kNer) return BreadthFirst(NerTree(input, width, head.ner));
  return BreadthFirst(WithOutputs(
      head.labels, head.categorizes() ? TextcatTree(input, width, head)
                                      : TaggerTree(input, Linear(head.name() + ".output",
                                                                 head.labels, width, "softmax"))));
}

std::vector<ModelNode> GraftNodes(const Graft& graft, int vectors_width, bool listens) {
  const Tree input = listens ? ListenerTree(nullptr) : EncoderTree(graft.encoder, vectors_width);
  if (!graft.is_transition_based) {
    return BreadthFirst(TaggerTree(input, AnyShapes("softmax", "output")));
  }
  Tree lower = AnyShapes("precomputable_affine", "lower");
  lower.node.shapes["pad"] = {};
  return BreadthFirst(
      TransitionTree(input, AnyShapes("linear", "reduce"), lower, AnyShapes("linear", "upper")));
}

}  // namespace peertrain::trainer

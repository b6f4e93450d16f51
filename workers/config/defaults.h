#pragma once

namespace peertrain::trainer {

// The values that spaCy 3.8 fills in.
inline constexpr char kDefaultConfig[] = R"(
[paths]
train = null
dev = null
vectors = null
init_tok2vec = null
[system]
seed = 0
gpu_allocator = null
[nlp]
lang = null
pipeline = []
batch_size = 1000
disabled = []
before_creation = null
after_creation = null
after_pipeline_creation = null
tokenizer = {"@tokenizers": "spacy.Tokenizer.v1"}
vectors = {"@vectors": "spacy.Vectors.v1"}
[components]
[corpora]
train = {"@readers": "spacy.Corpus.v1", "gold_preproc": false, "max_length": 0, "limit": 0,
         "augmenter": null}
train.path = ${paths.train}
dev = {"@readers": "spacy.Corpus.v1", "gold_preproc": false, "max_length": 0, "limit": 0,
       "augmenter": null}
dev.path = ${paths.dev}
[training]
train_corpus = "corpora.train"
dev_corpus = "corpora.dev"
seed = ${system.seed}
gpu_allocator = ${system.gpu_allocator}
dropout = 0.1
accumulate_gradient = 1
max_steps = 20000
max_epochs = 0
patience = 1600
eval_frequency = 200
score_weights = {}
frozen_components = []
annotating_components = []
before_update = null
before_to_disk = null
logger = {"@loggers": "spacy.ConsoleLogger.v1"}
batcher = {"@batchers": "spacy.batch_by_words.v1", "discard_oversize": false, "tolerance": 0.2}
batcher.size = {"@schedules": "compounding.v1", "start": 100, "stop": 1000, "compound": 1.001}
optimizer = {"@optimizers": "Adam.v1", "learn_rate": 0.001, "beta1": 0.9, "beta2": 0.999,
             "eps": 1e-8, "L2": 0.01, "L2_is_weight_decay": true, "grad_clip": 1.0,
             "use_averages": false}
[pretraining]
[initialize]
vectors = ${paths.vectors}
init_tok2vec = ${paths.init_tok2vec}
vocab_data = null
lookups = null
tokenizer = {}
components = {}
before_init = null
after_init = null
)";

// By factory: the model that a component gets unless it names another.
inline constexpr char kFactoryDefaults[] = R"(
[tok2vec]
model = {"@architectures": "spacy.HashEmbedCNN.v2", "width": 96, "depth": 4, "embed_size": 2000,
         "window_size": 1, "maxout_pieces": 3, "subword_features": true, "pretrained_vectors": null}
[transformer]
model = {"@architectures": "spacy-transformers.TransformerModel.v3", "name": "roberta-base",
         "mixed_precision": false}
model.tokenizer_config = {"use_fast": true}
model.get_spans = {"@span_getters": "spacy-transformers.strided_spans.v1", "window": 128,
                   "stride": 96}
[ner]
model = {"@architectures": "spacy.TransitionBasedParser.v2", "state_type": "ner",
         "extra_state_tokens": false, "hidden_width": 64, "maxout_pieces": 2, "use_upper": true}
model.tok2vec = {"@architectures": "spacy.HashEmbedCNN.v2", "width": 96, "depth": 4,
                 "embed_size": 2000, "window_size": 1, "maxout_pieces": 3,
                 "subword_features": true, "pretrained_vectors": null}
[tagger]
model = {"@architectures": "spacy.Tagger.v2"}
model.tok2vec = {"@architectures": "spacy.HashEmbedCNN.v2", "width": 96, "depth": 4,
                 "embed_size": 2000, "window_size": 1, "maxout_pieces": 3,
                 "subword_features": true, "pretrained_vectors": null}
[morphologizer]
model = {"@architectures": "spacy.Tagger.v2"}
model.tok2vec = {"@architectures": "spacy.Tok2Vec.v2"}
model.tok2vec.embed = {"@architectures": "spacy.CharacterEmbed.v2"}
model.tok2vec.encode = {"@architectures": "spacy.MaxoutWindowEncoder.v2", "width": 128,
                        "depth": 4, "window_size": 1, "maxout_pieces": 3}
[senter]
model = {"@architectures": "spacy.Tagger.v2"}
model.tok2vec = {"@architectures": "spacy.HashEmbedCNN.v2", "width": 12, "depth": 1,
                 "embed_size": 2000, "window_size": 1, "maxout_pieces": 2,
                 "subword_features": true, "pretrained_vectors": null}
[textcat]
model = {"@architectures": "spacy.TextCatEnsemble.v2"}
model.linear_model = {"@architectures": "spacy.TextCatBOW.v3", "exclusive_classes": true,
                      "length": 262144, "ngram_size": 1, "no_output_layer": false}
model.tok2vec = {"@architectures": "spacy.Tok2Vec.v2"}
model.tok2vec.embed = {"@architectures": "spacy.MultiHashEmbed.v2", "width": 64,
                       "attrs": ["NORM", "LOWER", "PREFIX", "SUFFIX", "SHAPE"],
                       "rows": [2000, 2000, 500, 1000, 500], "include_static_vectors": false}
model.tok2vec.encode = {"@architectures": "spacy.MaxoutWindowEncoder.v2", "width": 64,
                        "depth": 2, "window_size": 1, "maxout_pieces": 3}
[textcat_multilabel]
model = {"@architectures": "spacy.TextCatEnsemble.v2"}
model.linear_model = {"@architectures": "spacy.TextCatBOW.v3", "exclusive_classes": false,
                      "length": 262144, "ngram_size": 1, "no_output_layer": false}
model.tok2vec = {"@architectures": "spacy.Tok2Vec.v2"}
model.tok2vec.embed = {"@architectures": "spacy.MultiHashEmbed.v2", "width": 64,
                       "attrs": ["NORM", "LOWER", "PREFIX", "SUFFIX", "SHAPE"],
                       "rows": [2000, 2000, 500, 1000, 500], "include_static_vectors": false}
model.tok2vec.encode = {"@architectures": "spacy.MaxoutWindowEncoder.v2", "width": 64,
                        "depth": 2, "window_size": 1, "maxout_pieces": 3}
)";

// What `spacy init config --pretraining` adds.
inline constexpr char kPretrainingDefaults[] = R"(
[paths]
raw_text = null
[corpora]
pretrain = {"@readers": "spacy.JsonlCorpus.v1", "min_length": 5, "max_length": 500, "limit": 0}
pretrain.path = ${paths.raw_text}
[pretraining]
corpus = "corpora.pretrain"
component = "tok2vec"
layer = ""
max_epochs = 1000
dropout = 0.2
n_save_every = null
n_save_epoch = null
batcher = {"@batchers": "spacy.batch_by_words.v1", "size": 3000, "discard_oversize": false,
           "tolerance": 0.2, "get_length": null}
objective = {"@architectures": "spacy.PretrainCharacters.v1", "maxout_pieces": 3,
             "hidden_size": 300, "n_characters": 4}
optimizer = {"@optimizers": "Adam.v1", "learn_rate": 0.001, "beta1": 0.9, "beta2": 0.999,
             "eps": 1e-8, "L2": 0.01, "L2_is_weight_decay": true, "grad_clip": 1.0,
             "use_averages": true}
)";

}  // namespace peertrain::trainer

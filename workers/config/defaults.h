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

}  // namespace peertrain::trainer

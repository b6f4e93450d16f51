// What a pipeline's config says.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schema/model_spec.h"

namespace peertrain::trainer {

// Where a trained component lies.
struct Origin {
  // A pipeline's folder, or empty for a new component.
  std::string dir;
  std::string name;
  // With replace_listeners: the encoder there, whose copy takes the listener's place.
  std::string listened;
};

// A carried component whose listener is replaced, so that its `model` file must be made anew.
struct Graft {
  // Otherwise it has the Tagger architecture.
  bool is_transition_based = false;
  EncoderSpec encoder;
};

struct Component {
  std::string name;
  std::string factory;
  // Indices into the ModelSpec, or −1: the encoder that it is or has, and the head that it is.
  int encoder = -1;
  int head = -1;
  Origin origin;
  // Its files go unchanged from its origin into the saved pipeline.
  bool carried = false;
  // It is carried, and has no model.
  bool rule_based = false;
  bool disabled = false;
  std::optional<Graft> graft;
  // For a new sentencizer: the text of its file.
  std::string settings_json;

  // Whether it is there for others to listen to.
  bool only_encodes() const { return factory == "tok2vec" || factory == "transformer"; }
};

struct PipelineLayout {
  std::string lang = "en";
  std::vector<Component> components;
  ModelSpec spec;

  // The component that is or has the spec's transformer, or null.
  const Component* HolderOfTransformer() const {
    for (const Component& component : components) {
      if (component.encoder >= 0 && spec.encoders[component.encoder].transformer) return &component;
    }
    return nullptr;
  }
};

}  // namespace peertrain::trainer

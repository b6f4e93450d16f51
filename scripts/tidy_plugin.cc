// A plugin for clang-tidy 14, which otherwise runs every check over all of the standard library,
// Eigen, gRPC and Catch2 in each file, and then drops what it found there.

#include <vector>

#include "clang-tidy/ClangTidyCheck.h"
#include "clang-tidy/ClangTidyModule.h"
#include "clang-tidy/ClangTidyModuleRegistry.h"

namespace {

using clang::ast_matchers::MatchFinder;

// Reports nothing. It is shown the translation unit before the walk descends, and confines the walk
// of all checks to the declarations outside system headers. They still see all that those refer to.
class SkipSystemHeaders : public clang::tidy::ClangTidyCheck {
 public:
  using ClangTidyCheck::ClangTidyCheck;

  void registerMatchers(MatchFinder* finder) override {
    finder->addMatcher(clang::ast_matchers::translationUnitDecl(), this);
  }

  void check(const MatchFinder::MatchResult& result) override {
    std::vector<clang::Decl*> ours;
    // decls() would read all of the precompiled header, which holds only system headers.
    for (clang::Decl* decl : result.Context->getTranslationUnitDecl()->noload_decls()) {
      const clang::SourceLocation place = decl->getLocation();
      if (place.isValid() && !result.SourceManager->isInSystemHeader(place)) ours.push_back(decl);
    }
    result.Context->setTraversalScope(ours);
  }
};

class Module : public clang::tidy::ClangTidyModule {
 public:
  void addCheckFactories(clang::tidy::ClangTidyCheckFactories& factories) override {
    factories.registerCheck<SkipSystemHeaders>("peertrain-skip-system-headers");
  }
};

const clang::tidy::ClangTidyModuleRegistry::Add<Module> kModule("peertrain", "peertrain's lint");

}  // namespace
